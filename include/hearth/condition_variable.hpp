/// @file
/// Waiting for a condition under a lock.
#pragma once

#include <chrono>
#include <hearth/detail/spin_lock.hpp>
#include <hearth/detail/wait_queue.hpp>
#include <hearth/result.hpp>
#include <mutex>
#include <utility>
#include <version>

#ifdef __cpp_lib_jthread
#include <stop_token>
#endif

namespace hearth {

/// As `std::condition_variable_any`, for fibers and plain threads. Waiters are woken in order, and
/// never spuriously. A wait fails with `std::errc::timed_out` or `operation_canceled`, and then has
/// used up no notification. It always returns with the lock held. It may be destroyed once every
/// wait has been notified, cancelled or has timed out, though its waiter has yet to return.
///
/// The lock's `unlock()` must not wait for another fiber. Inside cooperative(), the lock must not
/// be one that only its own kernel thread can release, as a priority-inheriting mutex is.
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

  /// The same, for up to `span`.
  template <class Lock, class Rep, class Period>
  [[nodiscard]] Result<void> wait_for(Lock& lock, std::chrono::duration<Rep, Period> span) {
    return wait_once(lock, detail::from_now(span));
  }

  /// The same, until `time`.
  template <class Lock, class Clock, class Span>
  [[nodiscard]] Result<void> wait_until(Lock& lock, std::chrono::time_point<Clock, Span> time) {
    return wait_once(lock, detail::instant_at(time));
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
  template <class Lock, class Span, class Predicate, class Clock = std::chrono::steady_clock>
  [[nodiscard]] Result<void> wait_until(Lock& lock, std::chrono::time_point<Clock, Span> time,
                                        Predicate ready) {
    const detail::Instant until = detail::instant_at(time);
    return repeat([&] { return wait_once(lock, until); }, ready);
  }

#ifdef __cpp_lib_jthread
  /// Waits until `ready()`, but fails with `std::errc::operation_canceled` once `token` is stopped.
  template <class Lock, class Predicate>
  [[nodiscard]] Result<void> wait(Lock& lock, const std::stop_token& token, Predicate ready) {
    return wait_until(lock, token, detail::never, std::move(ready));
  }

  /// The same, for up to `span`.
  template <class Lock, class Rep, class Period, class Predicate>
  [[nodiscard]] Result<void> wait_for(Lock& lock, const std::stop_token& token,
                                      std::chrono::duration<Rep, Period> span, Predicate ready) {
    return wait_until(lock, token, detail::from_now(span), std::move(ready));
  }

  /// The same, until `time`.
  template <class Lock, class Clock, class Span, class Predicate>
  [[nodiscard]] Result<void> wait_until(Lock& lock, const std::stop_token& token,
                                        std::chrono::time_point<Clock, Span> time,
                                        Predicate ready) {
    const detail::Instant until = detail::instant_at(time);
    const auto once = [&] {
      std::errc error{};
      {
        detail::Waiter self;
        detail::Waiter stopper;  // for the same wait, which it ends without notifying `self`
        const std::stop_callback on_stop{token, [&stopper] { detail::Wakeup{}.claim(stopper); }};
        error = release_and_wait(lock, self, until);
      }
      relock(lock);
      return error;
    };
    return repeat(once, ready);
  }
#endif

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
  template <class Once, class Predicate>
  static Result<void> repeat(Once once, Predicate& ready) {
    Result<void> woken;
    while (!ready()) {
      if (!woken) return woken;
      woken = once();
    }
    return {};
  }

  template <class Lock>
  Result<void> wait_once(Lock& lock, detail::Instant until) {
    detail::Waiter self;
    const std::errc error = release_and_wait(lock, self, until);
    relock(lock);
    return error;
  }

  // The wait has moved a checked fiber already, and the lock may be a std::mutex.
  template <class Lock>
  static void relock(Lock& lock) {
    const detail::EndsHere if_checked;
    lock.lock();
  }

  template <class Lock>
  std::errc release_and_wait(Lock& lock, detail::Waiter& self, detail::Instant until) {
    std::unique_lock guard{lock_};
    {
      const detail::CallsInPlace in_place;
      lock.unlock();
    }
    waiters_.push_back(self);
    return waiters_.wait(detail::Awaiting::condition, self, guard,
                         detail::Interrupt::cancel_or_deadline, until);
  }

  detail::SpinLock lock_;
  detail::WaitQueue waiters_;
};

}  // namespace hearth
