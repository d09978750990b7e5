// The running machine, as the decisions in policy/ see it.
#pragma once

#include "policy/view.hpp"
#include "sched/scheduler.hpp"

namespace hearth::detail {

class LiveView {
 public:
  // For a thread that is not one of the workers.
  explicit LiveView(Scheduler& scheduler) noexcept : scheduler_{scheduler} {}

  // A worker knows whether it is idle sooner than the idle set does.
  LiveView(Scheduler& scheduler, const Seat& self, bool self_is_idle) noexcept
      : scheduler_{scheduler}, self_{&self}, self_is_idle_{self_is_idle} {}

  void set_self_idle(bool idle) noexcept { self_is_idle_ = idle; }

  [[nodiscard]] const Topology& topology() const noexcept { return scheduler_.topology(); }

  [[nodiscard]] Mask idle(ShardId shard) const noexcept {
    const Mask listed = scheduler_.idle_set().idle(shard);
    if (self_ != nullptr && self_->shard == shard) {
      return self_is_idle_ ? listed | self_->self : listed & ~self_->self;
    }
    if (listed == 0) scheduler_.idle_set().unlist(shard);
    return listed;
  }

  [[nodiscard]] Mask reserved(ShardId shard) const noexcept {
    return scheduler_.idle_set().reserved(shard);
  }

  [[nodiscard]] Mask expectant(ShardId shard) const noexcept {
    return scheduler_.idle_set().expectant(shard);
  }

  [[nodiscard]] Mask shards_with_idle(unsigned word) const noexcept {
    return scheduler_.idle_set().shards_with_idle(word);
  }

  [[nodiscard]] policy::Reservation reservation(WorkerId worker) const noexcept {
    const Station& station = scheduler_.station(worker);
    return {station.reserved_until.get(), station.reserved_for.get(), station.reserved_stake.get()};
  }

  [[nodiscard]] bool is_parked(WorkerId worker) const noexcept {
    return scheduler_.station(worker).gate.is_parked();
  }

  [[nodiscard]] Duration backlog(WorkerId worker, Instant now) const noexcept {
    const Station& station = scheduler_.station(worker);
    return policy::estimate_backlog(now, station.run_should_end.get(), station.waiting(),
                                    station.mean_run.get());
  }

  [[nodiscard]] Duration idle_for(WorkerId worker, Instant now) const noexcept {
    return now - std::min(now, scheduler_.station(worker).idle_since.get());
  }

  [[nodiscard]] policy::Load load(WorkerId worker, Instant now) const noexcept {
    const Station& station = scheduler_.station(worker);
    return policy::bring_up_to_date(station.load.get(), now - station.load_measured_at.get(), [&] {
      return policy::is_idle(*this, worker) ? 0 : 1 + station.waiting();
    });
  }

 private:
  Scheduler& scheduler_;
  const Seat* self_ = nullptr;
  bool self_is_idle_ = false;
};

static_assert(policy::View<LiveView>);

}  // namespace hearth::detail
