// The one wait queue, on which every blocking primitive stands.
//
// A wait can be ended by a notifier, a timer or a cancellation. Each must first *claim* it, and
// exactly one claim succeeds. The winner then has the waiter to itself: it can pass a value or a
// permit knowing that no timeout will discard it, and it wakes the waiter only after it has left
// the primitive, which the waiter is then free to destroy.
//
// A waiter that a timer or a cancellation ended is still in the queue until it runs. Whoever takes
// it out first *cuts it loose*, and it need then never touch the primitive, which may be gone.
#pragma once

#include <cstdint>
#include <hearth/detail/checks.hpp>
#include <hearth/detail/list.hpp>
#include <hearth/detail/spin_lock.hpp>
#include <hearth/detail/time.hpp>
#include <mutex>
#include <system_error>

namespace hearth::detail {

// Names one wait of one context, so that a late claim cannot end the next.
enum class Ticket : std::uint32_t {};

// What, besides a notifier, may end a wait.
enum class Interrupt : std::uint8_t { none, cancel, cancel_or_deadline };

// What a wait is for, which a dump shows.
enum class Awaiting : std::uint8_t {
  time,
  send,
  recv,
  select,
  mutex,
  shared_mutex,
  condition,
  semaphore,
  event,
  task,
  scope,
  scope_room,
  read,
  write,
  turn,
  futex,
  kernel_thread,
  close,
};

// Success, in the places where std::error_code is too slow to construct.
inline constexpr std::errc no_error{};

// Why the caller's next interruptible call must fail: a cancellation or a passed deadline.
std::errc interruption() noexcept;

// Marks this moment, for was_cut_short_since().
std::uint64_t next_stamp() noexcept;

// Whether a deadline, a cancellation or a time limit has failed a call since then. That includes
// the calls of the tasks and scopes that the caller has joined or destroyed.
bool was_cut_short_since(std::uint64_t stamp) noexcept;

// For a block whose timeouts leave nothing half done. They are forgotten at its end, unless the
// caller is interrupted by then.
class RoutineTimeouts {
 public:
  RoutineTimeouts() noexcept;
  RoutineTimeouts(const RoutineTimeouts&) = delete;
  RoutineTimeouts& operator=(const RoutineTimeouts&) = delete;
  ~RoutineTimeouts();

 private:
  std::uint64_t before_;
};

// Gives way if the fiber has had its minimum run. Does nothing on a plain thread.
void give_way() noexcept;

// Gives way at the end of a call, after the wakeups and locks declared below it.
class GiveWayAfter {
 public:
  GiveWayAfter() = default;
  GiveWayAfter(const GiveWayAfter&) = delete;
  GiveWayAfter& operator=(const GiveWayAfter&) = delete;
  ~GiveWayAfter() {
    if (wanted_) give_way();
  }

  void call_blocked() noexcept { wanted_ = false; }

 private:
  EndsElsewhere if_checked_;
  bool wanted_ = true;
};

struct Unarmed {};

struct Waiter {
  // `withdrawing` keeps the queue alive, by keeping anyone from cutting the waiter loose.
  enum class Tie : std::uint8_t { tied, withdrawing, loose };

  Waiter() noexcept { arm(); }
  explicit Waiter(Unarmed /*tag*/) noexcept {}

  // Makes this stand for the caller's next wait. Several waiters may stand for one wait.
  void arm() noexcept;

  Context* context = nullptr;
  Ticket ticket{};
  bool notified = false;
  bool parked = false;  // for the claimer: whether the context had stopped running when claimed
  Tie tie = Tie::tied;  // accessed atomically while it is queued
  ListLink<Waiter> link;
};

// Waits until the wait that `waiter` stands for is claimed, `until` passes, or it is interrupted.
std::errc block(Awaiting what, Waiter& waiter, Interrupt interrupt, Instant until = never) noexcept;

// Tries to end a wait, and marks it notified. On success the caller must call wake().
bool claim(Waiter& waiter) noexcept;
void wake(Waiter& waiter) noexcept;

// For a waiter that has been taken out of its queue, but not claimed. It may be gone at once.
void cut_loose(Waiter& waiter) noexcept;

// A successful claim. Destroying it wakes the waiter, so declare it before the primitive's lock.
class Wakeup {
 public:
  Wakeup() = default;
  Wakeup(const Wakeup&) = delete;
  Wakeup& operator=(const Wakeup&) = delete;
  ~Wakeup() {
    if (claimed_ != nullptr) wake(*claimed_);
  }

  // This object must hold no claim yet.
  bool claim(Waiter& waiter) noexcept {
    if (!detail::claim(waiter)) return false;
    claimed_ = &waiter;
    return true;
  }

 private:
  Waiter* claimed_ = nullptr;
};

// Any number of successful claims, woken in order on destruction.
class Wakeups {
 public:
  Wakeups() = default;
  Wakeups(const Wakeups&) = delete;
  Wakeups& operator=(const Wakeups&) = delete;
  ~Wakeups() {
    while (Waiter* waiter = claimed_.front()) {
      claimed_.remove(*waiter);
      wake(*waiter);
    }
  }

  // The waiter must be in no queue.
  bool claim(Waiter& waiter) noexcept {
    if (!detail::claim(waiter)) return false;
    claimed_.push_back(waiter);
    return true;
  }

 private:
  List<Waiter, OwnLink> claimed_;
};

// First in, first out. The primitive that owns the queue guards it with its own lock.
class WaitQueue {
 public:
  [[nodiscard]] bool empty() const noexcept { return waiters_.empty(); }

  void push_back(Waiter& waiter) noexcept { waiters_.push_back(waiter); }
  void push_front(Waiter& waiter) noexcept { waiters_.push_front(waiter); }

  // Removes a waiter unless a notifier already has.
  void withdraw(Waiter& waiter) noexcept {
    if (waiters_.contains(waiter)) waiters_.remove(waiter);
  }

  // The same without the lock, for a waiter that was not notified. Both may have been destroyed.
  static void leave(WaitQueue* queue, SpinLock* lock, Waiter& waiter) noexcept;

  // For the owner's destructor, without the lock.
  void abandon(SpinLock& lock) noexcept;

  // Blocks a queued waiter. Returns with the lock released and the waiter out of the queue. Once
  // another has taken it out, it does not touch the queue or the lock again.
  std::errc wait(Awaiting what, Waiter& waiter, std::unique_lock<SpinLock>& lock,
                 Interrupt interrupt, Instant until = never) noexcept;

  // Claims waiters in order for as long as `admits` accepts the first, and passes each to `tell`.
  template <class Admits, class Tell>
  void notify_while(Wakeups& wakeups, Admits admits, Tell tell) noexcept {
    for (Waiter* waiter = nullptr; (waiter = waiters_.front()) != nullptr && admits(*waiter);) {
      waiters_.remove(*waiter);
      wakeups.claim(*waiter) ? static_cast<void>(tell(*waiter)) : cut_loose(*waiter);
    }
  }

  // Claims the first waiter that is still waiting, if any.
  Waiter* notify_one(Wakeup& wakeup) noexcept {
    while (Waiter* waiter = waiters_.front()) {
      waiters_.remove(*waiter);
      if (wakeup.claim(*waiter)) return waiter;
      cut_loose(*waiter);
    }
    return nullptr;
  }

  // Claims every waiter that is still waiting, and passes each to `tell`.
  template <class Tell>
  void notify_all(Wakeups& wakeups, Tell tell) noexcept {
    notify_while(wakeups, [](Waiter& /*waiter*/) { return true; }, tell);
  }

  void notify_all(Wakeups& wakeups) noexcept {
    notify_all(wakeups, [](Waiter& /*waiter*/) {});
  }

 private:
  List<Waiter, OwnLink> waiters_;
};

}  // namespace hearth::detail
