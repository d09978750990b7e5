// Where a spare sleeps. Its fibers wait for I/O at the worker for which it stands in, so it needs
// no descriptors, of which hundreds of spares would leave the program none.
#pragma once

#include "os/futex.hpp"
#include "sched/poller.hpp"

namespace hearth::detail {

class SparePoller final : public Poller {
 public:
  SparePoller() noexcept : Poller{no_interests} {}

  void interrupt() noexcept override {
    is_interrupted_ = 1;
    os::futex_wake(&is_interrupted_);
  }

 private:
  bool sleep(Duration limit) noexcept override {
    os::futex_wait(is_interrupted_, 0, later_by(os::now(), limit));
    return is_interrupted_.exchange(0) != 0;
  }
  void flush() noexcept override {}
  void fetch() noexcept override {}
  bool deliver() noexcept override { return false; }

  static inline const Atomic<unsigned> no_interests{0};

  os::FutexWord is_interrupted_{0};
};

}  // namespace hearth::detail
