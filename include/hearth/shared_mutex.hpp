/// @file
/// A lock for many readers or one writer.
#pragma once

#include <chrono>
#include <cstddef>
#include <hearth/detail/spin_lock.hpp>
#include <hearth/detail/wait_queue.hpp>
#include <shared_mutex>

namespace hearth {

/// As `std::shared_timed_mutex`, for fibers and plain threads. Waiters are served in order of
/// arrival, so neither readers nor writers starve, and a reader must not lock it twice. As with
/// Mutex, only the timed forms give up on a deadline or a cancellation.
class SharedMutex {
 public:
  SharedMutex() = default;
  SharedMutex(const SharedMutex&) = delete;
  SharedMutex& operator=(const SharedMutex&) = delete;
  ~SharedMutex() = default;

  /// Waits until nobody holds it.
  void lock() noexcept { acquire(true, detail::Interrupt::none, detail::never); }

  /// Locks it if that needs no wait.
  [[nodiscard]] bool try_lock() noexcept { return try_acquire(true); }

  /// Ends an exclusive hold, from any fiber or thread.
  void unlock() noexcept { release(); }

  /// Waits until no writer holds it or is ahead in the queue.
  void lock_shared() noexcept { acquire(false, detail::Interrupt::none, detail::never); }

  /// Shares it if that needs no wait.
  [[nodiscard]] bool try_lock_shared() noexcept { return try_acquire(false); }

  /// Ends one shared hold.
  void unlock_shared() noexcept { release(); }

  /// As lock(), for up to `span`.
  template <class Rep, class Period>
  [[nodiscard]] bool try_lock_for(std::chrono::duration<Rep, Period> span) noexcept {
    return try_lock_until(detail::from_now(span));
  }

  /// As lock(), until `time`.
  template <class Span>
  [[nodiscard]] bool try_lock_until(
      std::chrono::time_point<std::chrono::steady_clock, Span> time) noexcept {
    return acquire(true, detail::Interrupt::cancel_or_deadline, detail::saturate(time));
  }

  /// As lock_shared(), for up to `span`.
  template <class Rep, class Period>
  [[nodiscard]] bool try_lock_shared_for(std::chrono::duration<Rep, Period> span) noexcept {
    return try_lock_shared_until(detail::from_now(span));
  }

  /// As lock_shared(), until `time`.
  template <class Span>
  [[nodiscard]] bool try_lock_shared_until(
      std::chrono::time_point<std::chrono::steady_clock, Span> time) noexcept {
    return acquire(false, detail::Interrupt::cancel_or_deadline, detail::saturate(time));
  }

 private:
  bool try_acquire(bool exclusive) noexcept;
  bool acquire(bool exclusive, detail::Interrupt interrupt, detail::Instant until) noexcept;
  void release() noexcept;
  [[nodiscard]] bool has_room(bool exclusive) const noexcept;
  void enter(bool exclusive) noexcept;
  void admit_waiters(detail::Wakeups& wakeups) noexcept;

  detail::SpinLock lock_;
  bool exclusive_ = false;
  std::size_t holders_ = 0;
  detail::WaitQueue waiters_;
};

}  // namespace hearth
