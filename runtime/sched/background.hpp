// A thread that works at intervals while it is needed, and otherwise sleeps until its bell rings.
#pragma once

#include <functional>
#include <string>
#include <thread>

#include "lockfree/park_gate.hpp"
#include "os/futex.hpp"
#include "os/thread.hpp"

namespace hearth::detail {

class Doorbell {
 public:
  // Call it after publishing the need. It costs one load unless the thread is asleep.
  void ring() noexcept {
    if (!gate_.knock()) return;
    ++rings_;
    os::futex_wake(&rings_);
  }

  template <class IsNeeded>
  void wait_unless(IsNeeded is_needed) noexcept {
    const std::uint32_t seen = rings_;
    gate_.close();
    if (!is_needed()) {
      while (rings_ == seen) os::futex_wait(rings_, seen);
    }
    gate_.open();
  }

 private:
  ParkGate<> gate_;
  os::FutexWord rings_{0};
};

class BackgroundThread {
 public:
  // Calls `step` once a `period` for as long as that returns true, and again after each ring.
  // Throws std::system_error.
  BackgroundThread(const char* name, Doorbell& bell, Duration period,
                   const std::function<void()>& settle, std::function<bool()> step)
      : bell_{bell}, thread_{[this, name, period, settle, step = std::move(step)] {
          settle();
          os::name_this_thread(name);
          while (stopping_ == 0) {
            bell_.wait_unless([&] { return stopping_ != 0 || step(); });
            const Instant until = os::now() + period;
            while (stopping_ == 0 && os::now() < until) os::futex_wait(stopping_, 0, until);
          }
        }} {}

  BackgroundThread(const BackgroundThread&) = delete;
  BackgroundThread& operator=(const BackgroundThread&) = delete;

  ~BackgroundThread() {
    stopping_ = 1;
    os::futex_wake(&stopping_);
    bell_.ring();
    thread_.join();
  }

 private:
  Doorbell& bell_;
  os::FutexWord stopping_{0};
  std::thread thread_;
};

}  // namespace hearth::detail
