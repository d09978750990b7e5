// The fibers that first ran on one worker, or are pinned to it, and have not ended, so that
// shutdown and dumps can find them.
#pragma once

#include <hearth/detail/list.hpp>
#include <hearth/detail/spin_lock.hpp>
#include <mutex>

#include "fiber/cancel.hpp"
#include "fiber/fiber.hpp"

namespace hearth::detail {

class Registry {
 public:
  // For the running fiber, or one that has yet to be launched.
  void add(Fiber& fiber) noexcept {
    const std::lock_guard lock{lock_};
    fibers_.push_back(fiber);
    if (cancelled_) [[unlikely]] {
      cancel(fiber);
    }
  }

  void remove(Fiber& fiber) noexcept {
    const std::lock_guard lock{lock_};
    if (cursor_ == &fiber) cursor_ = fiber.registered.previous;
    fibers_.remove(fiber);
  }

  // Calls `visit` for each fiber that stays here meanwhile, newest first. The lock is held for one
  // at a time. Only one caller may be inside.
  template <class Visit>
  void for_each(Visit visit) {
    for (bool is_first = true;; is_first = false) {
      const std::lock_guard lock{lock_};
      Fiber* fiber = is_first ? fibers_.back() : cursor_;
      if (fiber == nullptr) return;
      cursor_ = fiber->registered.previous;
      visit(*fiber);
    }
  }

  // Where a debugger finds the first fiber.
  [[nodiscard]] const void* list() const noexcept { return &fibers_; }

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
  Fiber* cursor_ = nullptr;
};

}  // namespace hearth::detail
