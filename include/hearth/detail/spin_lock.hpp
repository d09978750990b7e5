// A lock for sections that are a few instructions long and never switch fibers.
#pragma once

#include <atomic>
#include <cstdint>
#include <hearth/detail/atomic.hpp>

namespace hearth::detail {

// Unlocking is one store and touches nothing afterwards, so the next holder may destroy the lock.
class SpinLock {
 public:
  void lock() noexcept {
    if (!take()) [[unlikely]] {
      lock_contended();
    }
  }

  bool try_lock() noexcept { return state_.load(std::memory_order_relaxed) == free && take(); }

  void unlock() noexcept {
    const bool has_sleepers = state_.load(std::memory_order_relaxed) == slept_on;
    state_.store(free, std::memory_order_release);
    if (has_sleepers) [[unlikely]] {
      wake_sleepers(&state_);
    }
  }

 private:
  using State = Atomic<std::uint32_t>;

  static constexpr std::uint32_t free = 0;
  static constexpr std::uint32_t held = 1;
  static constexpr std::uint32_t slept_on = 2;

  bool take() noexcept {
    std::uint32_t expected = free;
    return state_.compare_exchange_strong(expected, held, std::memory_order_acquire,
                                          std::memory_order_relaxed);
  }

  void lock_contended() noexcept;
  static void wake_sleepers(const State* address) noexcept;

  State state_{free};
};

}  // namespace hearth::detail
