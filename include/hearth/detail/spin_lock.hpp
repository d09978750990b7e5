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

class Identity;

// For a block that holds a SpinLock and may allocate, or that is in the middle of the scheduler.
// Inside cooperative(), an allocator other than glibc's waits for its own locks as any library
// does, and that would suspend the fiber. Here the caller's system calls hold its worker instead.
class CallsInPlace {
 public:
  CallsInPlace() noexcept;
  CallsInPlace(const CallsInPlace&) = delete;
  CallsInPlace& operator=(const CallsInPlace&) = delete;
  ~CallsInPlace() {
    if (worn_ != nullptr) end();
  }

 private:
  void end() noexcept;

  Identity* worn_ = nullptr;
};

}  // namespace hearth::detail
