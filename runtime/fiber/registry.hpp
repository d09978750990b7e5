// The fibers that first ran on one worker and have not ended, so that shutdown can find them.
#pragma once

#include <hearth/detail/list.hpp>
#include <hearth/detail/spin_lock.hpp>
#include <mutex>

#include "fiber/cancel.hpp"
#include "fiber/fiber.hpp"

namespace hearth::detail {

class Registry {
 public:
  // For the running fiber.
  void add(Fiber& fiber) noexcept {
    const std::lock_guard lock{lock_};
    fibers_.push_back(fiber);
    if (cancelled_) [[unlikely]] {
      cancel(fiber);
    }
  }

  void remove(Fiber& fiber) noexcept {
    const std::lock_guard lock{lock_};
    fibers_.remove(fiber);
  }

  // Cancels these fibers, and each one added from now on.
  void cancel_all() noexcept {
    const std::lock_guard lock{lock_};
    cancelled_ = true;
    for (Fiber* fiber = fibers_.front(); fiber != nullptr; fiber = Fibers::after(*fiber)) {
      cancel(*fiber);
    }
  }

 private:
  struct Link {
    static ListLink<Fiber>& of(Fiber& fiber) noexcept { return fiber.registered; }
  };
  using Fibers = List<Fiber, Link>;

  SpinLock lock_;
  bool cancelled_ = false;
  Fibers fibers_;
};

}  // namespace hearth::detail
