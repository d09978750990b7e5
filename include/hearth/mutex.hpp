/// @file
/// Mutual exclusion that blocks a fiber, not its worker.
#pragma once

#include <atomic>
#include <cstdint>
#include <hearth/detail/spin_lock.hpp>
#include <hearth/detail/wait_queue.hpp>
#include <mutex>

namespace hearth {

/// A mutex for fibers and plain threads, for use with `std::lock_guard` and `std::unique_lock`. It
/// may be held across waits, and is not recursive. No waiter starves: one that is woken and loses
/// to a newcomer is handed the lock at the next unlock.
class Mutex {
 public:
  Mutex() = default;
  Mutex(const Mutex&) = delete;
  Mutex& operator=(const Mutex&) = delete;
  ~Mutex() { const std::lock_guard guard{lock_}; }  // its last unlock may still be inside

  /// Waits for the lock. Neither a deadline nor a cancellation interrupts it.
  void lock() noexcept {
    detail::give_way();
    if (!try_lock()) lock_contended(detail::Interrupt::none, detail::never);
  }

  /// Takes the lock if it is free.
  [[nodiscard]] bool try_lock() noexcept {
    return (state_.fetch_or(locked, std::memory_order_acquire) & locked) == 0;
  }

  /// Waits for the lock for up to `span`. Also gives up on the caller's deadline or cancellation.
  template <class Rep, class Period>
  [[nodiscard]] bool try_lock_for(std::chrono::duration<Rep, Period> span) noexcept {
    return try_lock_until(detail::from_now(span));
  }

  /// The same, until `time`.
  template <class Span>
  [[nodiscard]] bool try_lock_until(
      std::chrono::time_point<std::chrono::steady_clock, Span> time) noexcept {
    detail::give_way();
    return try_lock() ||
           lock_contended(detail::Interrupt::cancel_or_deadline, detail::saturate(time));
  }

  /// Releases the lock, which the caller holds.
  void unlock() noexcept {
    std::uint32_t alone = locked;
    if (!state_.compare_exchange_strong(alone, 0, std::memory_order_release)) unlock_contended();
  }

 private:
  static constexpr std::uint32_t locked = 1;
  static constexpr std::uint32_t contended = 2;  // the holder must wake a waiter

  bool lock_contended(detail::Interrupt interrupt, detail::Instant until) noexcept;
  void unlock_contended() noexcept;

  std::atomic<std::uint32_t> state_{0};
  detail::SpinLock lock_;
  detail::WaitQueue waiters_;
};

}  // namespace hearth
