/// @file
/// Mutual exclusion that blocks a fiber, not its worker.
#pragma once

#include <chrono>
#include <hearth/detail/checks.hpp>
#include <hearth/detail/lock_core.hpp>
#include <mutex>

namespace hearth {

/// A mutex for fibers and plain threads, for use with `std::lock_guard` and `std::unique_lock`. It
/// may be held across waits, and is not recursive. No waiter starves: one that is woken and loses
/// to a newcomer is handed the lock at the next unlock. Until then, a woken waiter that cannot run,
/// as when it is pinned to a busy worker, keeps the others waiting for some milliseconds at most.
class Mutex {
 public:
  Mutex() = default;
  Mutex(const Mutex&) = delete;
  Mutex& operator=(const Mutex&) = delete;
  ~Mutex() = default;

  /// Waits for the lock. Neither a deadline nor a cancellation interrupts it. Its holder would wait
  /// for ever, which Options::checked reports.
  void lock() noexcept {
    if (detail::may_be_checked()) return lock_checked();
    core_.acquire_unchecked(detail::LockCore::exclusive, detail::Awaiting::mutex,
                            detail::Interrupt::none, detail::never);
  }

  /// Takes the lock if it is free. Otherwise it may give way, as this_fiber::maybe_yield() does.
  [[nodiscard]] bool try_lock() noexcept {
    return noted(core_.try_acquire(detail::LockCore::exclusive));
  }

  /// Waits for the lock for up to `span`. Also gives up on the caller's deadline or cancellation.
  template <class Rep, class Period>
  [[nodiscard]] bool try_lock_for(std::chrono::duration<Rep, Period> span) noexcept {
    return try_lock_until(detail::from_now(span));
  }

  /// The same, until `time`.
  template <class Span, class Clock = std::chrono::steady_clock>
  [[nodiscard]] bool try_lock_until(std::chrono::time_point<Clock, Span> time) noexcept {
    return acquire(detail::Interrupt::cancel_or_deadline, detail::instant_at(time));
  }

  /// Releases the lock, which the caller holds.
  void unlock() noexcept {
    holder_.forget();
    core_.release(detail::LockCore::exclusive);
  }

 private:
  // Apart, so that other programs pay one test for its three.
  [[gnu::cold, gnu::noinline]] void lock_checked() noexcept {
    holder_.refuse_caller();
    acquire(detail::Interrupt::none, detail::never);
  }

  bool acquire(detail::Interrupt interrupt, detail::Instant until) noexcept {
    return noted(
        core_.acquire(detail::LockCore::exclusive, detail::Awaiting::mutex, interrupt, until));
  }

  bool noted(bool is_acquired) noexcept {
    if (is_acquired) holder_.note_caller();
    return is_acquired;
  }

  detail::LockCore core_;
  detail::KnownHolder holder_;
};

}  // namespace hearth
