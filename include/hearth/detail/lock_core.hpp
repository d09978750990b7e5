// The lock behind Mutex and SharedMutex.
//
// To hand a lock to a waiter is to keep it idle until that waiter runs, while others queue behind:
// a busy lock then costs a switch for each use, for good. So the first in line is only *offered* a
// free lock, and newcomers may use it meanwhile. One that comes and finds it taken is *owed* it,
// and is handed it at the next release. If an offer goes unanswered while others in line could run,
// they are all woken.
#pragma once

#include <atomic>
#include <cstdint>
#include <hearth/detail/list.hpp>
#include <hearth/detail/spin_lock.hpp>
#include <hearth/detail/time.hpp>
#include <hearth/detail/wait_queue.hpp>

namespace hearth::detail {

class LockCore {
 public:
  // What a holder adds to the state.
  enum Hold : std::uint32_t { exclusive = 2, shared = 4 };

  LockCore() = default;
  LockCore(const LockCore&) = delete;
  LockCore& operator=(const LockCore&) = delete;
  ~LockCore() { line_.abandon(lock_); }  // its last release may still be inside

  bool acquire(Hold hold, Awaiting what, Interrupt interrupt, Instant until) noexcept {
    const EndsElsewhere if_checked;
    return acquire_unchecked(hold, what, interrupt, until);
  }

  bool acquire_unchecked(Hold hold, Awaiting what, Interrupt interrupt, Instant until) noexcept {
    give_way();
    return enter(hold) || wait_in_line(hold, what, interrupt, until);
  }

  // A loop of failures must let the holder run.
  bool try_acquire(Hold hold) noexcept {
    if (enter(hold)) return true;
    give_way();
    return false;
  }

  void release(Hold hold) noexcept {
    for (std::uint32_t seen = hold; seen != (hold | barred);) {
      if (swap(seen, seen - hold, std::memory_order_release)) [[likely]] {
        return;
      }
    }
    release_to_waiters(hold);
  }

 private:
  struct Applicant;  // NOLINT(cppcoreguidelines-virtual-class-destructor): it lives on the stack
  struct OfferLink;

  // Newcomers must queue, and the last holder must call advance(). It changes only under `lock_`.
  static constexpr std::uint32_t barred = 1;

  static bool has_room(std::uint32_t state, Hold hold) noexcept {
    return (state & (hold == shared ? exclusive : ~barred)) == 0;
  }

  bool swap(std::uint32_t& seen, std::uint32_t next, std::memory_order order) noexcept {
    return state_.compare_exchange_weak(seen, next, order, std::memory_order_relaxed);
  }

  bool enter(Hold hold) noexcept {
    std::uint32_t seen = 0;
    if (swap(seen, hold, std::memory_order_acquire)) [[likely]] {
      return true;
    }
    while ((seen & barred) == 0 && has_room(seen, hold)) {
      if (swap(seen, seen + hold, std::memory_order_acquire)) return true;
    }
    return false;
  }

  bool wait_in_line(Hold hold, Awaiting what, Interrupt interrupt, Instant until) noexcept;
  void release_to_waiters(Hold hold) noexcept;
  bool enter_or_queue(Applicant& self) noexcept;
  void leave_line(Applicant& self) noexcept;
  void advance(Wakeups& wakeups) noexcept;
  void watch_offers() noexcept;
  bool pass_over(Applicant& absent, Wakeups& wakeups) noexcept;

  std::atomic<std::uint32_t> state_{0};
  SpinLock lock_;  // guards the rest
  bool has_several_runners_ = false;
  std::uintptr_t runner_ = 0;  // of the first to wait, since nobody last did
  WaitQueue owed_;
  List<Applicant, OfferLink> offered_;  // woken, and yet to run
  WaitQueue line_;
};

}  // namespace hearth::detail
