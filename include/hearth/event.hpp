/// @file
/// Waiting for something to have happened. Both classes work from fibers and plain threads, and
/// their waits fail with `std::errc::timed_out` or `operation_canceled`.
#pragma once

#include <chrono>
#include <cstddef>
#include <hearth/detail/spin_lock.hpp>
#include <hearth/detail/wait_queue.hpp>
#include <hearth/result.hpp>

namespace hearth {

/// A count of unfinished work, which can be waited for until it is zero. It may be used again.
class WaitGroup {
 public:
  /// Starts at `count`.
  explicit WaitGroup(std::size_t count = 0) noexcept : count_{count} {}
  WaitGroup(const WaitGroup&) = delete;
  WaitGroup& operator=(const WaitGroup&) = delete;
  ~WaitGroup() { waiters_.abandon(lock_); }

  /// Adds `count`. Call it before starting the work that it counts. Throws `std::logic_error` for
  /// one so large that it must have been negative.
  void add(std::size_t count = 1);

  /// Subtracts one. Throws `std::logic_error` if the count is zero.
  void done();

  /// Waits until the count is, or has been, zero.
  [[nodiscard]] Result<void> wait() noexcept { return wait_by(detail::never); }

  /// The same, for up to `span`.
  template <class Rep, class Period>
  [[nodiscard]] Result<void> wait_for(std::chrono::duration<Rep, Period> span) noexcept {
    return wait_by(detail::from_now(span));
  }

  /// The same, until `time`.
  template <class Clock, class Span>
  [[nodiscard]] Result<void> wait_until(std::chrono::time_point<Clock, Span> time) noexcept {
    return wait_by(detail::instant_at(time));
  }

  /// The count now.
  [[nodiscard]] std::size_t count() const noexcept;

 private:
  friend class Event;

  Result<void> wait_by(detail::Instant until) noexcept;
  void assign(std::size_t count) noexcept;

  mutable detail::SpinLock lock_;
  std::size_t count_;
  detail::WaitQueue waiters_;
};

/// A flag that stays set until it is reset. It starts unset.
class Event {
 public:
  /// Sets the flag and wakes every waiter.
  void set() noexcept { unset_.assign(0); }

  /// Clears the flag. Waiters that set() has already woken still succeed.
  void reset() noexcept { unset_.assign(1); }

  /// Whether the flag is set now.
  [[nodiscard]] bool is_set() const noexcept { return unset_.count() == 0; }

  /// Waits until the flag is, or has been, set.
  Result<void> wait() noexcept { return unset_.wait(); }

  /// The same, for up to `span`.
  template <class Rep, class Period>
  [[nodiscard]] Result<void> wait_for(std::chrono::duration<Rep, Period> span) noexcept {
    return unset_.wait_for(span);
  }

  /// The same, until `time`.
  template <class Clock, class Span>
  [[nodiscard]] Result<void> wait_until(std::chrono::time_point<Clock, Span> time) noexcept {
    return unset_.wait_until(time);
  }

 private:
  WaitGroup unset_{1};
};

}  // namespace hearth
