// Who watches the busy workers.
//
// A handoff wakes nobody, and a busy worker may never return to its queue. So while one worker is
// busy and another parked, some worker is a *watcher* of the busy one, or is awake and about to
// become one. A watcher parks for a short period at a time, and then sweeps what it watches.
//
// Each shard has its own watcher, so idling touches no line that the whole machine writes. A shard
// with nobody parked cannot have one, and is listed as *unwatched*. One more watcher, from any
// shard, sweeps those.
//
//   parking:     close the gate; begin_park(); volunteer()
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

template <class Memory = RealMemory>
class Watch {
 public:
  // When a watcher last had anything to watch. It carries on for a while, to spare the next a wake.
  struct LastNeeded {
    Instant in_shard;
    Instant elsewhere;
  };

  // Every worker begins as parked, and every spare as dormant too.
  explicit Watch(const Topology& topology)
      : topology_{topology},
        shards_(topology.shards()),
        with_parked_{topology.shards()},
        unwatched_{topology.shards()} {
    for (const WorkerId worker : topology.all_seats()) {
      begin_park(worker);
      if (topology.is_spare(worker)) set_dormant(worker, true);
    }
  }

  void begin_park(WorkerId worker) noexcept {
    line_of(worker).parked.fetch_or(topology_.seat(worker).self);
    with_parked_.add(topology_.seat(worker).shard);
  }

  void end_park(WorkerId worker) noexcept {
    line_of(worker).parked.fetch_and(~topology_.seat(worker).self);
  }

  // A dormant worker is never asked to watch. It is awake, and calls hand_over() next.
  void set_dormant(WorkerId worker, bool dormant) noexcept {
    const Mask self = topology_.seat(worker).self;
    dormant ? line_of(worker).dormant.fetch_or(self) : line_of(worker).dormant.fetch_and(~self);
  }

  [[nodiscard]] bool is_parked(WorkerId worker) const noexcept {
    const Seat& seat = topology_.seat(worker);
    return (shards_[index(seat.shard)].parked.load() & seat.self) != 0;
  }

  // For a worker that is parking: when it must wake to sweep, or `never`.
  Instant volunteer(WorkerId worker, Instant now, LastNeeded& needed) noexcept {
    const ShardId shard = topology_.seat(worker).shard;
    Line& line = line_of(worker);
    if (line.post.is_held_by(worker) && line.stirred.load(std::memory_order_relaxed)) {
      line.stirred.store(false, std::memory_order_relaxed);
      needed.in_shard = now;
    }
    return std::min(line.post.keep(worker, now, needed.in_shard, [&] { return awake(shard) != 0; }),
                    far_.keep(worker, now, needed.elsewhere, [&] { return !unwatched_.empty(); }));
  }

  // Calls `sweep` with each shard that this worker is due to sweep. Only one that has parked since
  // it was last busy can be a watcher.
  template <class Sweep>
  void sweep_if_due(WorkerId worker, Instant now, Sweep sweep) noexcept {
    if (line_of(worker).post.begin_sweep(worker, now)) sweep(topology_.seat(worker).shard);
    if (!far_.begin_sweep(worker, now)) return;
    unwatched_.any_of([&](ShardId shard) {
      sweep(shard);
      const Mask self = shard == topology_.seat(worker).shard ? topology_.seat(worker).self : 0;
      unwatched_.remove_unless(shard, [&] {
        return shards_[index(shard)].post.is_vacant() && (awake(shard) & ~self) != 0;
      });
      return false;
    });
  }

  void resign(WorkerId worker) noexcept {
    line_of(worker).post.resign(worker);
    far_.resign(worker);
  }

  // For a worker that is going busy. Calls `wake` with the parked workers that must take up a
  // watch. Returns false if it finds that one is needed and nobody is parked. A worker that has not
  // parked since it was last busy holds no post and was not woken for one, so it seldom has to look
  // beyond its shard.
  template <class Wake>
  bool hand_over(WorkerId worker, bool has_parked, Wake wake) noexcept {
    const ShardId own = topology_.seat(worker).shard;
    Line& line = line_of(worker);
    if (!line.stirred.load(std::memory_order_relaxed)) {
      line.stirred.store(true, std::memory_order_relaxed);
    }
    if (has_parked) resign(worker);
    bool is_newly_listed = false;
    if (line.post.is_vacant() && !wake_one(own, wake)) {
      if (shards_.size() == 1) return false;
      is_newly_listed = unwatched_.add(own);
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
  // The place of one watcher.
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
        if (now - last_needed < tuning::watch_linger) return next_sweep_.get();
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
      next_sweep_.set(now + tuning::watch_period);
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
    Post post;
    Word<Mask, Memory> parked{0};
    Word<Mask, Memory> dormant{0};
    Word<bool, Memory> stirred{false};  // a worker has gone busy since the watcher last asked
  };

  Line& line_of(WorkerId worker) noexcept { return shards_[index(topology_.seat(worker).shard)]; }

  [[nodiscard]] Mask awake(ShardId shard) const noexcept {
    return topology_.shard(shard).all & ~shards_[index(shard)].parked.load();
  }

  [[nodiscard]] Mask candidates(ShardId shard) const noexcept {
    return shards_[index(shard)].parked.load() & ~shards_[index(shard)].dormant.load();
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
