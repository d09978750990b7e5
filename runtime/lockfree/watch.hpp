// Who watches the busy workers.
//
// A handoff wakes nobody, and a busy worker may never return to its queue. So while one worker is
// awake and another parked, an idle one *sweeps* the busy ones at least once a period.
//
// Each shard has an *alarm*, which wakes one of its parked workers to do that. A worker that is
// idle anyway sweeps early and puts the alarm off, and one that is alone has nobody to sweep. So
// while workers come and go, the alarm seldom rings and the parked ones stay asleep.
//
// A shard with nobody parked is listed as *unwatched*. One parked worker, from any shard, is the
// *far watcher* of those, and wakes by a time limit of its own.
//
//   idle:        sweep_if_due()
//   parking:     perhaps stand_down(); close the gate; begin_park(); volunteer()
//   going busy:  (end_park() earlier); hand_over(), which may wake parked workers
//
// A worker so woken will itself either park or go busy, so the duty cannot be dropped. All accesses
// are sequentially consistent: of a worker that parks and one that goes busy, one sees the other.
#pragma once

#include <algorithm>
#include <atomic>
#include <vector>

#include "lockfree/shard_set.hpp"
#include "policy/tuning.hpp"
#include "topology/topology.hpp"

namespace hearth::detail {

// One worker's means of setting the alarms.
template <class Host>
struct AlarmSetter {
  const Host& host;
  Duration period = tuning::watch_period;
};

template <class Memory = RealMemory>
class Watch {
 public:
  // Every worker begins as parked, and every spare as inactive too.
  explicit Watch(const Topology& topology)
      : topology_{topology},
        shards_(topology.shards()),
        with_parked_{topology.shards()},
        unwatched_{topology.shards()} {
    for (const WorkerId worker : topology.all_seats()) {
      begin_park(worker);
      if (topology.is_spare(worker)) set_inactive(worker, true);
    }
  }

  void begin_park(WorkerId worker) noexcept {
    line_of(worker).parked.fetch_or(topology_.seat(worker).self);
    with_parked_.add(topology_.seat(worker).shard);
  }

  void end_park(WorkerId worker) noexcept {
    line_of(worker).parked.fetch_and(~topology_.seat(worker).self);
  }

  // An inactive worker is never asked to watch. It is awake, and calls hand_over() next.
  void set_inactive(WorkerId worker, bool inactive) noexcept {
    const Mask self = topology_.seat(worker).self;
    inactive ? line_of(worker).inactive.fetch_or(self) : line_of(worker).inactive.fetch_and(~self);
  }

  [[nodiscard]] Mask parked(ShardId shard) const noexcept {
    return shards_[index(shard)].parked.load();
  }

  [[nodiscard]] bool is_parked(WorkerId worker) const noexcept {
    const Seat& seat = topology_.seat(worker);
    return (parked(seat.shard) & seat.self) != 0;
  }

  // For the worker that the alarm has woken, or that finds that it has rung.
  void note_alarm(WorkerId worker) noexcept { line_of(worker).alarm_at.store(Instant{}); }

  // For a worker that expects a long park: spares the shard an alarm that nobody needs. In this
  // order, whoever sets it meanwhile is either in effect or is seen by volunteer() to need it.
  void stand_down(WorkerId worker, Instant now, const auto& alarm) noexcept {
    if (has_company(worker) || line_of(worker).alarm_at.load() <= now) return;
    alarm.host.clear_alarm(topology_.seat(worker).shard);
    note_alarm(worker);
  }

  // For a worker that is parking: when it must wake to sweep, or `never`. `far_needed` is when it
  // last had a far shard to watch. It carries on for a while, to spare the next one a wake.
  Instant volunteer(WorkerId worker, Instant now, Instant& far_needed) noexcept {
    if (is_overdue(worker, now)) return now;
    return far_.keep(worker, now, far_needed, [&] { return !unwatched_.empty(); });
  }

  // The same for an inactive one, which may have taken the alarm from one that can sweep.
  template <class Wake>
  void pass_on(WorkerId worker, Instant now, Wake wake) noexcept {
    if (is_overdue(worker, now)) wake_one(topology_.seat(worker).shard, wake);
  }

  // For an idle worker. Calls `sweep` with each shard that it is due to sweep.
  template <class Sweep>
  void sweep_if_due(WorkerId worker, Instant now, bool about_to_park, const auto& alarm,
                    Sweep sweep) noexcept {
    const ShardId own = topology_.seat(worker).shard;
    if ((about_to_park || candidates(own) != 0) && has_company(worker) &&
        put_off(own, now, alarm)) {
      sweep(own);
    }
  }

  // The same for the far watcher, which has parked since it was last busy.
  template <class Sweep>
  void sweep_far_if_due(WorkerId worker, Instant now, Sweep sweep) noexcept {
    if (!far_.begin_sweep(worker, now)) return;
    unwatched_.any_of([&](ShardId shard) {
      sweep(shard);
      const Mask self = shard == topology_.seat(worker).shard ? topology_.seat(worker).self : 0;
      unwatched_.remove_unless(
          shard, [&] { return candidates(shard) == 0 && (awake(shard) & ~self) != 0; });
      return false;
    });
  }

  void resign(WorkerId worker) noexcept { far_.resign(worker); }

  // For a worker that is going busy. Calls `wake` with the parked workers that must take up a
  // watch. Returns false if it finds that one is needed and nobody is parked. A worker that has not
  // parked since it was last busy is not the far watcher and was not woken to be, so it seldom has
  // to look beyond its shard.
  template <class Wake>
  bool hand_over(WorkerId worker, Instant now, bool has_parked, const auto& alarm,
                 Wake wake) noexcept {
    const ShardId own = topology_.seat(worker).shard;
    if (has_parked) resign(worker);
    bool is_newly_listed = false;
    if (candidates(own) == 0) {
      if (topology_.worker_shards() == 1 && !topology_.is_spare(worker)) return false;
      is_newly_listed = unwatched_.add(own);
    } else if (has_company(worker)) {
      pass_on(worker, now, wake);
    } else {
      put_off(own, now, alarm);
    }
    if (!(has_parked || is_newly_listed) || unwatched_.empty() || !far_.is_vacant()) return true;
    return with_parked_.any_of([&](ShardId shard) {
      with_parked_.remove_unless(shard, [&] { return candidates(shard) != 0; });
      return wake_one(shard, wake);
    });
  }

  // Has every shard swept once more. The caller then wakes the parked workers.
  void distrust_all() noexcept {
    for (unsigned shard = 0; shard < shards_.size(); ++shard)
      unwatched_.add(static_cast<ShardId>(shard));
  }

  [[nodiscard]] bool has_parked_worker() const noexcept {
    for (unsigned shard = 0; shard < shards_.size(); ++shard) {
      if (candidates(static_cast<ShardId>(shard)) != 0) return true;
    }
    return false;
  }

 private:
  // The far watcher's place.
  class Post {
   public:
    [[nodiscard]] bool is_vacant() const noexcept { return is_held_by(no_worker); }
    [[nodiscard]] bool is_held_by(WorkerId worker) const noexcept {
      return holder_.load() == worker;
    }

    template <class IsNeeded>
    Instant keep(WorkerId worker, Instant now, Instant& last_needed, IsNeeded is_needed) noexcept {
      if (!is_needed()) {
        if (!is_held_by(worker)) return never;
        if (now - last_needed < tuning::tick) return next_sweep_.get();
        resign(worker);
        if (!is_needed()) return never;  // or one has just gone busy, relying on this watcher
      }
      last_needed = now;
      WorkerId holder = holder_.load();
      const bool holds = holder == worker ||
                         (holder == no_worker && holder_.compare_exchange_strong(holder, worker));
      return holds ? next_sweep_.get() : never;
    }

    bool begin_sweep(WorkerId worker, Instant now) noexcept {
      if (!is_held_by(worker) || now < next_sweep_.get()) return false;
      // The post may change hands twice before the next, and each time a worker has to wake.
      constexpr Duration period = tuning::watch_period - (2 * tuning::slowest_wake);
      static_assert(period > Duration::zero());
      next_sweep_.set(now + period);
      return true;
    }

    void resign(WorkerId worker) noexcept {
      if (is_held_by(worker)) holder_.store(no_worker);
    }

   private:
    Word<WorkerId, Memory> holder_{no_worker};
    Hint<Instant, Memory> next_sweep_;
  };

  struct alignas(os::cache_span) Line {
    Word<Instant, Memory> alarm_at{Instant{}};
    Word<Mask, Memory> parked{0};
    Word<Mask, Memory> inactive{0};
  };

  Line& line_of(WorkerId worker) noexcept { return shards_[index(topology_.seat(worker).shard)]; }

  [[nodiscard]] Mask awake(ShardId shard) const noexcept {
    return topology_.shard(shard).all & ~shards_[index(shard)].parked.load();
  }

  [[nodiscard]] Mask candidates(ShardId shard) const noexcept {
    return shards_[index(shard)].parked.load() & ~shards_[index(shard)].inactive.load();
  }

  // Whether another worker of its shard is awake.
  [[nodiscard]] bool has_company(WorkerId worker) const noexcept {
    return (awake(topology_.seat(worker).shard) & ~topology_.seat(worker).self) != 0;
  }

  [[nodiscard]] bool is_overdue(WorkerId worker, Instant now) noexcept {
    return has_company(worker) && line_of(worker).alarm_at.load() <= now;
  }

  // Unless over half of the period is left. True for only one of the callers that race.
  bool put_off(ShardId shard, Instant now, const auto& alarm) noexcept {
    auto& alarm_at = shards_[index(shard)].alarm_at;
    for (Instant seen = alarm_at.load(); seen - now < alarm.period / 2;) {
      if (!alarm_at.compare_exchange_strong(seen, now + alarm.period)) continue;
      alarm.host.set_alarm(shard, alarm.period);
      return true;
    }
    return false;
  }

  // Every caller picks the same worker, so a burst of them wakes only one. It is the highest, which
  // searches reach last.
  template <class Wake>
  bool wake_one(ShardId shard, Wake& wake) noexcept {
    const Mask parked = candidates(shard);
    if (parked != 0) wake(topology_.shard(shard).worker_at(highest(parked)));
    return parked != 0;
  }

  alignas(os::cache_span) Post far_;
  alignas(os::cache_span) const Topology& topology_;
  std::vector<Line> shards_;
  ShardSet<Memory> with_parked_;
  ShardSet<Memory> unwatched_;
};

}  // namespace hearth::detail
