// Blocking the caller, whether it is a fiber or a plain thread.
#pragma once

#include <hearth/detail/wait_queue.hpp>

#include "sched/worker.hpp"

namespace hearth::detail {

// Hears of each wait that a plain thread makes.
class ThreadObserver {
 public:
  virtual void begin_wait() noexcept = 0;
  virtual void end_wait(bool expired) noexcept = 0;

 protected:
  ~ThreadObserver() = default;
};

// For the calling thread. Null ends it.
void observe_this_thread(ThreadObserver* observer) noexcept;

// For each thread that hearth starts. If exit() is called on it, Lineage::is_exiting is then set
// before any static is destroyed.
void become_own_thread() noexcept;

// Whether the caller is in exit(), and the owner of some fibers is older than that call. Those
// fibers may include the caller, or be waiting for it.
inline bool is_overtaken_by_exit(bool was_made_in_exit) noexcept {
  return current_context().lineage.is_exiting && !was_made_in_exit;
}

// The worker of the calling fiber, or null on a plain thread.
inline Worker* fiber_worker() noexcept {
  Worker* worker = Worker::current();
  return worker != nullptr && worker->running() != nullptr ? worker : nullptr;
}

// Whether an exception is on its way out of the caller, or out of a fiber that cancelled it for
// that.
bool caller_is_failing() noexcept;

// Records that a call of the caller's fails for `why`, and returns that. See was_cut_short_since().
[[gnu::cold]] std::errc note_cut_short(Context& self, std::errc why) noexcept;

[[noreturn]] void throw_not_a_fiber(const char* call);

// The same for a call that only a fiber may make. Throws std::logic_error, naming `call`.
inline Worker& require_fiber(const char* call) {
  Worker* worker = fiber_worker();
  if (worker == nullptr) throw_not_a_fiber(call);
  return *worker;
}

}  // namespace hearth::detail
