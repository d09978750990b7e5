// A thread that works at intervals while it is needed, and otherwise sleeps until its bell rings.
#pragma once

#include <functional>
#include <latch>
#include <string>
#include <thread>

#include "os/futex.hpp"
#include "os/thread.hpp"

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

class BackgroundThread {
 public:
  // Calls `step` once a `period` for as long as that returns true, and again after each ring.
  // Returns once `settle` has run. Throws std::system_error.
  BackgroundThread(const char* name, Doorbell& bell, Duration period,
                   const std::function<void()>& settle, std::function<bool()> step)
      : bell_{bell}, thread_{[this, name, period, settle, step = std::move(step)] {
          settle();
          name_this_thread(name);
          has_settled_.count_down();
          while (stopping_ == 0) {
            bell_.wait_unless([&] { return stopping_ != 0 || step(); });
            const Instant until = now() + period;
            while (stopping_ == 0 && now() < until) futex_wait(stopping_, 0, until);
          }
        }} {
    has_settled_.wait();
  }

  BackgroundThread(const BackgroundThread&) = delete;
  BackgroundThread& operator=(const BackgroundThread&) = delete;

  ~BackgroundThread() {
    stopping_ = 1;
    futex_wake(&stopping_);
    bell_.ring();
    thread_.join();
  }

 private:
  Doorbell& bell_;
  FutexWord stopping_{0};
  std::latch has_settled_{1};
  std::thread thread_;
};

}  // namespace hearth::detail::os
