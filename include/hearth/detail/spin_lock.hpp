// A lock for sections that are a few instructions long and never switch fibers.
#pragma once

#include <atomic>
#include <hearth/detail/atomic.hpp>

namespace hearth::detail {

// Unlocking is one store and touches nothing afterwards, so the next holder may destroy the lock.
class SpinLock {
 public:
  void lock() noexcept {
    if (held_.exchange(true, std::memory_order_acquire)) [[unlikely]] {
      lock_contended();
    }
  }

  bool try_lock() noexcept {
    return !held_.load(std::memory_order_relaxed) &&
           !held_.exchange(true, std::memory_order_acquire);
  }

  void unlock() noexcept {
    if (has_sleepers_.load(std::memory_order_relaxed)) [[unlikely]] {
      return unlock_and_wake();
    }
    held_.store(false, std::memory_order_release);
  }

 private:
  void lock_contended() noexcept;
  void unlock_and_wake() noexcept;

  Atomic<bool> held_{false};
  Atomic<bool> has_sleepers_{false};
};

// Calls `step`, which may allocate, for the holder of a SpinLock. Inside cooperative(), an
// allocator other than glibc's waits for its own locks as any library does, and would suspend the
// fiber.
void without_switching(void (*step)(void*), void* argument);

template <class Step>
void without_switching(Step step) {
  without_switching([](void* erased) { (*static_cast<Step*>(erased))(); }, &step);
}

}  // namespace hearth::detail
