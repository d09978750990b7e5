// Blocking the caller, whether it is a fiber or a plain thread.
#pragma once

#include <hearth/detail/time.hpp>
#include <hearth/detail/wait_queue.hpp>
#include <system_error>

#include "fiber/fiber.hpp"

namespace hearth::detail {

class Worker;

Context& current_context() noexcept;

// The worker of the calling fiber, or null on a plain thread.
Worker* fiber_worker() noexcept;

// The same for a call that only a fiber may make. Throws std::logic_error, naming `call`.
Worker& require_fiber(const char* call);

}  // namespace hearth::detail
