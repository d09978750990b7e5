/// @file
/// A count of permits.
#pragma once

#include <chrono>
#include <cstddef>
#include <hearth/detail/spin_lock.hpp>
#include <hearth/detail/wait_queue.hpp>
#include <hearth/result.hpp>

namespace hearth {

/// A counting semaphore for fibers and plain threads. A released permit goes straight to the
/// longest waiter, and an acquire that fails has taken none.
class Semaphore {
 public:
  /// Starts with this many free permits.
  explicit Semaphore(std::size_t permits) noexcept : permits_{permits} {}
  Semaphore(const Semaphore&) = delete;
  Semaphore& operator=(const Semaphore&) = delete;
  ~Semaphore() { waiters_.abandon(lock_); }

  /// Waits for a permit. Fails with `std::errc::timed_out` or `operation_canceled`.
  [[nodiscard]] Result<void> acquire() noexcept { return acquire_by(detail::never); }

  /// The same, for up to `span`.
  template <class Rep, class Period>
  [[nodiscard]] Result<void> acquire_for(std::chrono::duration<Rep, Period> span) noexcept {
    return acquire_by(detail::from_now(span));
  }

  /// Takes a permit if one is free.
  [[nodiscard]] bool try_acquire() noexcept;

  /// Adds `count` permits.
  void release(std::size_t count = 1) noexcept;

 private:
  Result<void> acquire_by(detail::Instant until) noexcept;

  detail::SpinLock lock_;
  std::size_t permits_;
  detail::WaitQueue waiters_;
};

}  // namespace hearth
