#include "sched/spare_caller.hpp"

#include "core/spares.hpp"
#include "os/thread.hpp"
#include "sched/scheduler.hpp"

namespace hearth::detail {

SpareCaller::SpareCaller(Scheduler& scheduler)
    : scheduler_{scheduler},
      thread_{[this, spares = core::Spares{scheduler.shared}]() mutable { run(spares); }} {
  has_settled_.wait();
}

// A worker may put the timer off at any moment.
SpareCaller::~SpareCaller() {
  is_stopping_ = true;
  while (is_stopping_) {
    scheduler_.watchdog().ring_in(Duration{1});
    os::nap(std::chrono::microseconds{20});
  }
  thread_.join();
}

void SpareCaller::run(auto& spares) noexcept {
  scheduler_.config().unpin_thread();
  os::name_this_thread("hearth-watchdog");
  os::ask_for_short_slices();
  has_settled_.count_down();

  auto& shared = scheduler_.shared;
  const Clock& clock = scheduler_.config().clock;
  while (!is_stopping_) {
    scheduler_.watchdog().wait();
    do {
      shared.watchdog.begin_review();
      while (!is_stopping_ && spares.review(clock.read(), scheduler_)) os::nap(tuning::spare_after);
    } while (!shared.watchdog.end_review());
    if (spares.needs_watchdog()) shared.watchdog.arm(LiveHost{scheduler_, no_worker}, clock.read());
  }
  is_stopping_ = false;
}

}  // namespace hearth::detail
