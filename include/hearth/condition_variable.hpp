/// @file
/// Waiting for a condition under a lock.
#pragma once

#include <chrono>
#include <hearth/detail/spin_lock.hpp>
#include <hearth/detail/wait_queue.hpp>
#include <hearth/result.hpp>
#include <mutex>
#include <utility>

namespace hearth {

/// As `std::condition_variable_any`, for fibers and plain threads. Waiters are woken in order, and
/// never spuriously. A wait fails with `std::errc::timed_out` or `operation_canceled`, and then has
/// used up no notification. It always returns with the lock held. It may be destroyed once every
/// wait has been notified, cancelled or has timed out, though its waiter has yet to return.
class ConditionVariable {
 public:
  ConditionVariable() = default;
  ConditionVariable(const ConditionVariable&) = delete;
  ConditionVariable& operator=(const ConditionVariable&) = delete;
  ~ConditionVariable() { waiters_.abandon(lock_); }

  /// Releases `lock`, such as a `std::unique_lock<hearth::Mutex>`, until notified.
  template <class Lock>
  [[nodiscard]] Result<void> wait(Lock& lock) {
    return wait_once(lock, detail::never);
  }

  /// Waits until `ready()`, which is called under the lock. It succeeds whenever that holds.
  template <class Lock, class Predicate>
  [[nodiscard]] Result<void> wait(Lock& lock, Predicate ready) {
    return wait_until(lock, detail::never, std::move(ready));
  }

  /// The same, for up to `span`.
  template <class Lock, class Rep, class Period, class Predicate>
  [[nodiscard]] Result<void> wait_for(Lock& lock, std::chrono::duration<Rep, Period> span,
                                      Predicate ready) {
    return wait_until(lock, detail::from_now(span), std::move(ready));
  }

  /// The same, until `time`.
  template <class Lock, class Span, class Predicate>
  [[nodiscard]] Result<void> wait_until(
      Lock& lock, std::chrono::time_point<std::chrono::steady_clock, Span> time, Predicate ready) {
    Result<void> woken;
    while (!ready()) {
      if (!woken) return woken;
      woken = wait_once(lock, detail::saturate(time));
    }
    return {};
  }

  /// Wakes the longest waiter, if there is one. The caller need not hold the lock.
  void notify_one() noexcept {
    detail::Wakeup wakeup;
    const std::lock_guard guard{lock_};
    waiters_.notify_one(wakeup);
  }

  /// Wakes every waiter.
  void notify_all() noexcept {
    detail::Wakeups wakeups;
    const std::lock_guard guard{lock_};
    waiters_.notify_all(wakeups);
  }

 private:
  template <class Lock>
  Result<void> wait_once(Lock& lock, detail::Instant until) {
    std::errc error{};
    {
      std::unique_lock guard{lock_};
      lock.unlock();
      detail::Waiter self;
      waiters_.push_back(self);
      error = waiters_.wait(detail::Awaiting::condition, self, guard,
                            detail::Interrupt::cancel_or_deadline, until);
    }
    lock.lock();
    return error;
  }

  detail::SpinLock lock_;
  detail::WaitQueue waiters_;
};

}  // namespace hearth
