// Blocking the caller, whether it is a fiber or a plain thread.
#pragma once

#include <hearth/detail/time.hpp>
#include <hearth/detail/wait_queue.hpp>
#include <system_error>

#include "fiber/fiber.hpp"
#include "sched/worker.hpp"

namespace hearth::detail {

Context& current_context() noexcept;

// The worker of the calling fiber, or null on a plain thread.
inline Worker* fiber_worker() noexcept {
  Worker* worker = Worker::current();
  return worker != nullptr && worker->running() != nullptr ? worker : nullptr;
}

// What the scheduler tells the I/O of a fiber that is about to wait.
inline policy::Sharing send_sharing(const Worker& worker) noexcept {
  return policy::send_sharing(worker.running()->record.run(), worker.core.remote.waiting());
}

inline policy::Polling polling(const Worker& worker) noexcept {
  const Remote& remote = worker.core.remote;
  return policy::polling(worker.core.policy(), remote.mean_run.get(), remote.waiting());
}

inline Poller& poller_of(const Worker& worker) noexcept {
  worker.refuse_if_forked();
  return *worker.core.remote.poller;
}

[[noreturn]] void throw_not_a_fiber(const char* call);

// The same for a call that only a fiber may make. Throws std::logic_error, naming `call`.
inline Worker& require_fiber(const char* call) {
  Worker* worker = fiber_worker();
  if (worker == nullptr) throw_not_a_fiber(call);
  return *worker;
}

}  // namespace hearth::detail
