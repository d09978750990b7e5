/// @file
/// Everything in hearth's public interface.
#pragma once

#include <hearth/address.hpp>
#include <hearth/channel.hpp>
#include <hearth/deadline.hpp>
#include <hearth/group.hpp>
#include <hearth/mutex.hpp>
#include <hearth/options.hpp>
#include <hearth/policy.hpp>
#include <hearth/result.hpp>
#include <hearth/runtime.hpp>
#include <hearth/scope.hpp>
#include <hearth/stats.hpp>
#include <hearth/task.hpp>
#include <hearth/tcp.hpp>
#include <hearth/this_fiber.hpp>
