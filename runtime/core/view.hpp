// The machine, as the decisions in policy/ see it.
#pragma once

#include "core/shared.hpp"
#include "policy/view.hpp"

namespace hearth::detail::core {

template <Host H>
class View {
 public:
  // A worker knows whether it is idle sooner than the idle set does. Other threads have no seat.
  View(Shared<H>& all, Instant now, const Seat* self = nullptr, bool self_is_idle = false) noexcept
      : shared{all}, now_{now}, self_{self}, self_is_idle_{self_is_idle} {}

  void set_self_idle(bool idle) noexcept { self_is_idle_ = idle; }

  [[nodiscard]] const Topology& topology() const noexcept { return shared.topology; }
  [[nodiscard]] Instant now() const noexcept { return now_; }

  [[nodiscard]] Mask idle(ShardId shard) const noexcept {
    const Mask listed = shared.idle_set.idle(shard);
    if (self_ != nullptr && self_->shard == shard) {
      return self_is_idle_ ? listed | self_->self : listed & ~self_->self;
    }
    if (listed == 0) shared.idle_set.unlist(shard, now_);
    return listed;
  }

  [[nodiscard]] Mask reserved(ShardId id) const noexcept { return shared.idle_set.reserved(id); }
  [[nodiscard]] Mask parked(ShardId id) const noexcept { return shared.watch.parked(id); }
  [[nodiscard]] Mask shards_with_idle(unsigned word) const noexcept {
    return shared.idle_set.shards_with_idle(word);
  }

  [[nodiscard]] policy::Reservation reservation(WorkerId worker) const noexcept {
    const Remote<H>& remote = shared.remote(worker);
    return {remote.reserved_until.get(), remote.reserved_for.get(),
            remote.reserved_move_cost.get()};
  }

  // A worker that is asleep cannot withdraw its own reservation.
  [[nodiscard]] bool is_still_reserved(WorkerId worker) const noexcept {
    if (now_ < shared.remote(worker).reserved_until.get()) return true;
    if (is_parked(worker)) shared.idle_set.set_reserved(topology().seat(worker), false);
    return false;
  }

  [[nodiscard]] bool is_parked(WorkerId worker) const noexcept {
    return shared.remote(worker).gate.is_parked();
  }

  [[nodiscard]] Duration backlog(WorkerId worker) const noexcept {
    const Remote<H>& remote = shared.remote(worker);
    return policy::estimate_backlog(now_, remote.run_should_end.get(), remote.waiting(),
                                    remote.mean_run.get());
  }

  [[nodiscard]] policy::Load load(WorkerId worker) const noexcept {
    const Remote<H>& remote = shared.remote(worker);
    return policy::bring_up_to_date(remote.load.get(), now_ - remote.load_measured_at.get(), [&] {
      return policy::is_idle(*this, worker) ? 0 : 1 + remote.waiting();
    });
  }

  Shared<H>& shared;

 private:
  Instant now_;
  const Seat* self_;
  bool self_is_idle_;
};

}  // namespace hearth::detail::core
