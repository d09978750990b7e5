// One thread for all that a runtime does beside its workers. It sleeps while no chore is needed.
#pragma once

#include <atomic>
#include <functional>
#include <hearth/detail/list.hpp>
#include <mutex>
#include <thread>

#include "os/alarm.hpp"

namespace hearth::detail::os {

// Tells the helper that a chore is needed. Each side writes and then reads what the other wrote, as
// in lockfree/park_gate.hpp.
class Bell {
 public:
  // Call it after publishing the need. It costs one load unless the chore is at rest.
  void ring() noexcept {
    if (listener_ == nullptr) return;
    if (const Alarm* listener = listener_.exchange(nullptr)) listener->ring_now();
  }

 private:
  friend class Helper;

  std::atomic<const Alarm*> listener_{nullptr};
};

struct Chore {
  // Returns whether to go on after `period`. It must not wait for anything that a fiber can hold.
  std::function<bool()> step;
  Duration period;
  Bell* bell = nullptr;  // after a ring, there is a step within the period
  int input = -1;        // a non-blocking descriptor. Input is dropped, and brings a step at once
};

class Helper {
 public:
  // For as long as it lives, the helper does that chore. With no `input` it begins with a step.
  class Assignment {
   public:
    Assignment(Helper& helper, Chore chore);  // throws std::system_error
    Assignment(const Assignment&) = delete;
    Assignment& operator=(const Assignment&) = delete;
    ~Assignment();

   private:
    friend Helper;

    Helper& helper_;
    Chore chore_;
    Instant due_;
    bool is_under_way_ = false;
    ListLink<Assignment> link_;
  };

  // Returns once `settle` has run on the new thread. Throws std::system_error.
  explicit Helper(const std::function<void()>& settle);
  Helper(const Helper&) = delete;
  Helper& operator=(const Helper&) = delete;

  // Nobody may ring a bell of its chores any longer.
  ~Helper();

  // A step that takes long calls this often, with no lock held, so that the others are not late.
  void attend_to_others() noexcept;

 private:
  struct Link {
    static ListLink<Assignment>& of(Assignment& assignment) noexcept { return assignment.link_; }
  };
  using Assignments = List<Assignment, Link>;

  void watch(int fd) const;
  void run() noexcept;
  void attend() noexcept;
  void step(Assignment& assignment) noexcept;
  Instant next_due() noexcept;

  Alarm alarm_;
  Fd set_;            // of the alarm and the inputs
  std::mutex mutex_;  // guards the rest, and is held during a step
  Assignments assignments_;
  Instant attended_at_;
  bool is_stopping_ = false;
  std::thread thread_;
};

}  // namespace hearth::detail::os
