/// @file
/// A lock for many readers or one writer.
#pragma once

#include <chrono>
#include <hearth/detail/lock_core.hpp>
#include <shared_mutex>

namespace hearth {

/// As `std::shared_timed_mutex`, for fibers and plain threads. Waiters are served in order of
/// arrival, so neither readers nor writers starve, and a reader must not lock it twice. As with
/// Mutex, newcomers may use it while a woken waiter is on its way, a waiter that cannot run is
/// passed over, a `try_` call that fails may give way, and only the timed forms give up on a
/// deadline or a cancellation.
class SharedMutex {
 public:
  SharedMutex() = default;
  SharedMutex(const SharedMutex&) = delete;
  SharedMutex& operator=(const SharedMutex&) = delete;
  ~SharedMutex() = default;

  /// Waits until nobody holds it.
  void lock() noexcept { acquire(Hold::exclusive, detail::Interrupt::none, detail::never); }

  /// Locks it if that needs no wait.
  [[nodiscard]] bool try_lock() noexcept { return core_.try_acquire(Hold::exclusive); }

  /// Ends an exclusive hold, from any fiber or thread.
  void unlock() noexcept { core_.release(Hold::exclusive); }

  /// Waits until no writer holds it or is ahead in the queue. One that has been woken has left it.
  void lock_shared() noexcept { acquire(Hold::shared, detail::Interrupt::none, detail::never); }

  /// Shares it if that needs no wait.
  [[nodiscard]] bool try_lock_shared() noexcept { return core_.try_acquire(Hold::shared); }

  /// Ends one shared hold.
  void unlock_shared() noexcept { core_.release(Hold::shared); }

  /// As lock(), for up to `span`.
  template <class Rep, class Period>
  [[nodiscard]] bool try_lock_for(std::chrono::duration<Rep, Period> span) noexcept {
    return try_lock_until(detail::from_now(span));
  }

  /// As lock(), until `time`.
  template <class Span, class Clock = std::chrono::steady_clock>
  [[nodiscard]] bool try_lock_until(std::chrono::time_point<Clock, Span> time) noexcept {
    return acquire(Hold::exclusive, detail::Interrupt::cancel_or_deadline,
                   detail::instant_at(time));
  }

  /// As lock_shared(), for up to `span`.
  template <class Rep, class Period>
  [[nodiscard]] bool try_lock_shared_for(std::chrono::duration<Rep, Period> span) noexcept {
    return try_lock_shared_until(detail::from_now(span));
  }

  /// As lock_shared(), until `time`.
  template <class Span, class Clock = std::chrono::steady_clock>
  [[nodiscard]] bool try_lock_shared_until(std::chrono::time_point<Clock, Span> time) noexcept {
    return acquire(Hold::shared, detail::Interrupt::cancel_or_deadline, detail::instant_at(time));
  }

 private:
  using Hold = detail::LockCore::Hold;

  bool acquire(Hold hold, detail::Interrupt interrupt, detail::Instant until) noexcept {
    return core_.acquire(hold, detail::Awaiting::shared_mutex, interrupt, until);
  }

  detail::LockCore core_;
};

}  // namespace hearth
