// Resuming a coroutine once a task has ended or a future is ready.
#pragma once

#include <atomic>
#include <coroutine>
#include <functional>
#include <hearth/detail/settling.hpp>

namespace hearth::detail {

struct Fiber;
class Scheduler;

// For one suspension, during which it may be destroyed. A call that returns true may have been
// followed at once by the coroutine, and by the end of this object.
class Resumption {
 public:
  Resumption() = default;
  Resumption(const Resumption&) = delete;
  Resumption& operator=(const Resumption&) = delete;
  ~Resumption();

  // These return false if there is nothing to wait for.
  bool after(Fiber* task, std::coroutine_handle<> coroutine);
  bool after(Settling& future, std::coroutine_handle<> coroutine);

 private:
  void start_fiber(Scheduler& scheduler, std::function<void()> wait,
                   std::coroutine_handle<> coroutine);

  // One of these waits in the coroutine's stead.
  Fiber* fiber_ = nullptr;
  Continuation continuation_;
  std::atomic<bool> is_decided_{false};  // by that fiber, or by the destructor
};

}  // namespace hearth::detail
