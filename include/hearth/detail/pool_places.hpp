// The places of a ConnectionPool: a semaphore that counts its waiters, and turns away too many.
#pragma once

#include <cstddef>
#include <hearth/detail/spin_lock.hpp>
#include <hearth/detail/wait_queue.hpp>
#include <mutex>
#include <system_error>

namespace hearth::detail {

class PoolPlaces {
 public:
  struct Counts {
    std::size_t waiting = 0;
    std::size_t refused = 0;
  };

  PoolPlaces(std::size_t places, std::size_t max_waiters) noexcept
      : free_{places}, max_waiters_{max_waiters} {}

  // One that fails has taken no place.
  [[nodiscard]] std::errc take() noexcept {
    const GiveWayAfter fairness;
    if (const std::errc error = interruption(); error != no_error) return error;
    std::unique_lock guard{lock_};
    if (free_ > 0) {
      --free_;
      return no_error;
    }
    if (counts_.waiting >= max_waiters_) {
      ++counts_.refused;
      return std::errc::resource_unavailable_try_again;
    }
    Waiter self;
    waiters_.push_back(self);
    ++counts_.waiting;
    const std::errc error =
        waiters_.wait(Awaiting::semaphore, self, guard, Interrupt::cancel_or_deadline);
    if (error != no_error) {
      const std::lock_guard again{lock_};
      --counts_.waiting;
    }
    return error;
  }

  // The place goes straight to the longest waiter, so a newcomer cannot overtake it.
  void give_back() noexcept {
    Wakeup wakeup;
    const std::lock_guard guard{lock_};
    if (waiters_.notify_one(wakeup) != nullptr) {
      --counts_.waiting;
    } else {
      ++free_;
    }
  }

  [[nodiscard]] Counts counts() const noexcept {
    const std::lock_guard guard{lock_};
    return counts_;
  }

 private:
  mutable SpinLock lock_;
  std::size_t free_;
  std::size_t max_waiters_;
  Counts counts_;
  WaitQueue waiters_;
};

}  // namespace hearth::detail
