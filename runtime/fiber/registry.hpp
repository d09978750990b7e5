// The fibers that first ran on one worker, or are pinned to it, and have not ended, so that
// shutdown, dumps and the trimmer can find them.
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
    fiber.age = Fiber::Age::unseen;
    if (cancelled_) [[unlikely]] {
      cancel(fiber);
    }
  }

  void remove(Fiber& fiber) noexcept {
    const std::lock_guard lock{lock_};
    if (cursor_ == &fiber) cursor_ = fiber.registered.previous;
    fibers_.remove(fiber);
  }

  enum class Step : std::uint8_t { next, move_to_front, stop };

  // One walk is under way at a time, and may take long.
  using Turn = std::unique_lock<std::mutex>;
  [[nodiscard]] Turn wait_for_turn() { return Turn{walk_mutex_}; }
  [[nodiscard]] Turn try_for_turn() { return Turn{walk_mutex_, std::try_to_lock}; }

  // Calls `visit` for each fiber that stays here meanwhile, from the back. The lock is held for one
  // at a time, and `unlocked` is called after each.
  template <class Visit, class Unlocked>
  void walk(const Turn& /*held*/, Visit visit, Unlocked unlocked) {
    for (bool is_first = true;; is_first = false, unlocked()) {
      const std::lock_guard lock{lock_};
      Fiber* fiber = is_first ? fibers_.back() : cursor_;
      if (fiber == nullptr) return;
      cursor_ = fiber->registered.previous;
      const Step step = visit(*fiber);
      if (step == Step::stop) return;
      if (step == Step::move_to_front) {
        fibers_.remove(*fiber);
        fibers_.push_front(*fiber);
      }
    }
  }

  // Where a debugger finds the first fiber.
  [[nodiscard]] const void* list() const noexcept { return &fibers_; }

  // Cancels these fibers, and each one added from now on.
  void cancel_all() noexcept {
    Listeners due;
    {
      const std::lock_guard lock{lock_};
      cancelled_ = true;
      for (Fiber* fiber = fibers_.front(); fiber != nullptr; fiber = Fibers::after(*fiber))
        cancel(*fiber, false, due);
    }
    tell(due);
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
  std::mutex walk_mutex_;  // for the cursor
};

}  // namespace hearth::detail
