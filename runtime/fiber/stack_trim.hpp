// Stacks are reused with their pages, so a fiber that lives long could hold for ever what a deep
// one touched before it. Each such fiber therefore has the unused part of its stack released, once.
#pragma once

#include <functional>

#include "fiber/registry.hpp"

namespace hearth::detail {

// Does so for the fibers that were there at the last call too, and are waiting now. Returns whether
// it met any new ones. For one thread, which is not a worker.
bool trim_waiting_stacks(Registry& registry, const std::function<void()>& pause) noexcept;

}  // namespace hearth::detail
