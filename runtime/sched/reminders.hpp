// Things for the helper thread to do, should a fiber not have run by some time. Unlike a timer,
// one needs no worker.
#pragma once

#include <hearth/detail/list.hpp>
#include <hearth/detail/spin_lock.hpp>
#include <hearth/detail/time.hpp>
#include <hearth/detail/wait_queue.hpp>
#include <mutex>

namespace hearth::detail {

class Reminder {
 public:
  // It runs under the lock of its Reminders, which comes last in the order. So it may only try for
  // other locks, and returns false to be called again.
  virtual bool try_to_act(Wakeups& wakeups) noexcept = 0;

  // For its Reminders.
  Instant due;
  ListLink<Reminder> pending;

 protected:
  ~Reminder() = default;
};

// They fall due in the order in which they were added.
class Reminders {
 public:
  void add(Reminder& reminder, Instant due) noexcept {
    const std::lock_guard guard{lock_};
    reminder.due = due;
    pending_.push_back(reminder);
  }

  // Once this returns, the reminder is not acting and never will.
  void cancel(Reminder& reminder) noexcept {
    const std::lock_guard guard{lock_};
    if (pending_.contains(reminder)) pending_.remove(reminder);
  }

  // Returns whether any are left.
  bool act(Instant now) noexcept {
    Wakeups wakeups;
    const std::lock_guard guard{lock_};
    for (Reminder* first = nullptr; (first = pending_.front()) != nullptr;) {
      if (first->due > now || !first->try_to_act(wakeups)) return true;
      pending_.remove(*first);
    }
    return false;
  }

 private:
  struct Link {
    static ListLink<Reminder>& of(Reminder& reminder) noexcept { return reminder.pending; }
  };

  SpinLock lock_;
  List<Reminder, Link> pending_;
};

}  // namespace hearth::detail
