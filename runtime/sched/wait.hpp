// Blocking the caller, whether it is a fiber or a plain thread.
#pragma once

#include <hearth/detail/wait_queue.hpp>

#include "sched/worker.hpp"

namespace hearth::detail {

Context& current_context() noexcept;

// The worker of the calling fiber, or null on a plain thread.
inline Worker* fiber_worker() noexcept {
  Worker* worker = Worker::current();
  return worker != nullptr && worker->running() != nullptr ? worker : nullptr;
}

[[noreturn]] void throw_not_a_fiber(const char* call);

// The same for a call that only a fiber may make. Throws std::logic_error, naming `call`.
inline Worker& require_fiber(const char* call) {
  Worker* worker = fiber_worker();
  if (worker == nullptr) throw_not_a_fiber(call);
  return *worker;
}

}  // namespace hearth::detail
