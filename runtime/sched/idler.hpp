// What a worker does with nothing to run: spin, look at the others, and park.
#pragma once

#include "policy/spin.hpp"
#include "sched/worker.hpp"

namespace hearth::detail {

class Idler {
 public:
  explicit Idler(Worker& worker) noexcept;

  // One idle spell. Returns null when the scheduler stops.
  Fiber* wait_for_work() noexcept;

 private:
  bool look_around(bool about_to_park) noexcept;
  bool keeps_spinning() noexcept;
  void park() noexcept;
  bool keeps_watch(Instant now) noexcept;
  void go_busy(Duration spell) noexcept;

  Worker& worker_;
  Scheduler& scheduler_;
  Station& station_;
  policy::SpinRecord spin_;
  Instant spin_until_;
  Instant look_at_;
  Instant lead_ = never;  // when something that the last look left may be taken
  Instant seen_activity_at_;
  unsigned round_ = 0;
  bool may_follow_lead_ = false;
  bool has_parked_ = false;
};

}  // namespace hearth::detail
