// Wakes a thread that sleeps while it is not needed.
#pragma once

#include "os/futex.hpp"

namespace hearth::detail::os {

// Each side writes and then reads what the other wrote, as in lockfree/park_gate.hpp.
class Doorbell {
 public:
  // Call it after publishing the need. It costs one load unless the thread is asleep.
  void ring() noexcept {
    if (waiting_ != 0 && waiting_.exchange(0) != 0) futex_wake(&waiting_);
  }

  template <class IsNeeded>
  void wait_unless(IsNeeded is_needed) noexcept {
    waiting_ = 1;
    if (is_needed()) waiting_ = 0;
    while (waiting_ != 0) futex_wait(waiting_, 1);
  }

 private:
  FutexWord waiting_{0};
};

}  // namespace hearth::detail::os
