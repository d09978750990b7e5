// Who watches the busy workers.
//
// A handoff wakes nobody, and a busy worker may never return to its queue. The runtime therefore
// keeps this invariant: if one worker is busy and another parked, some worker either holds the
// watch or is awake and idle. The holder parks for a short period at a time and looks at everyone.
//
//   parking:     close the gate; begin_park(); keeps_watching()
//   going busy:  (end_park() earlier); if (needs_holder()) wake a parked worker
//
// The worker woken will itself either park or go busy, so the duty cannot be dropped. All accesses
// are sequentially consistent: of a worker that parks and one that goes busy, one sees the other.
#pragma once

#include <atomic>
#include <hearth/detail/atomic.hpp>

#include "os/cpu.hpp"
#include "policy/tuning.hpp"
#include "topology/ids.hpp"

namespace hearth::detail {

class alignas(os::cache_span) Watch {
 public:
  explicit Watch(unsigned workers) noexcept : workers_{workers} {}

  void begin_park() noexcept { parked_.fetch_add(1); }
  void end_park() noexcept { parked_.fetch_sub(1); }

  [[nodiscard]] bool is_held_by(WorkerId worker) const noexcept { return holder_.load() == worker; }

  // For a worker that is parking: whether it has to wake for the next sweep. The holder carries on
  // for a while after all have parked; `seen_activity_at` is its memory for that.
  bool keeps_watching(WorkerId worker, Instant now, Instant& seen_activity_at) noexcept {
    if (anyone_awake()) {
      seen_activity_at = now;
      return volunteer(worker);
    }
    if (!is_held_by(worker)) return false;
    if (was_stirred()) seen_activity_at = now;
    if (now - seen_activity_at < tuning::watch_linger) return true;
    resign(worker);
    return anyone_awake() && volunteer(worker);  // one may have gone busy, relying on this holder
  }

  void resign(WorkerId worker) noexcept {
    if (is_held_by(worker)) holder_.store(no_worker);
  }

  // For a worker that is going busy, which gives up the watch if it held it.
  bool needs_holder(WorkerId worker) noexcept {
    if (!stirred_.load(std::memory_order_relaxed)) stirred_.store(true, std::memory_order_relaxed);
    resign(worker);
    return holder_.load() == no_worker && parked_.load() > 0;
  }

 private:
  [[nodiscard]] bool anyone_awake() const noexcept { return parked_.load() < workers_; }

  bool volunteer(WorkerId worker) noexcept {
    WorkerId holder = holder_.load();
    return holder == worker ||
           (holder == no_worker && holder_.compare_exchange_strong(holder, worker));
  }

  // Whether any worker has gone busy since the holder last asked.
  bool was_stirred() noexcept {
    return stirred_.load(std::memory_order_relaxed) &&
           stirred_.exchange(false, std::memory_order_relaxed);
  }

  unsigned workers_;
  Atomic<unsigned> parked_{0};
  Atomic<WorkerId> holder_{no_worker};
  Atomic<bool> stirred_{false};
};

}  // namespace hearth::detail
