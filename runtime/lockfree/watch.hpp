// Who watches the busy workers.
//
// A handoff wakes nobody, and a busy worker may never return to its queue. The runtime therefore
// keeps this invariant: if one worker is busy and another parked, some worker either holds the
// watch or is awake and idle. The holder parks for a short period at a time and looks at everyone.
//
//   parking:     close the gate; begin_park(); if (anyone_awake()) volunteer()
//   going busy:  (end_park() earlier); if (needs_holder()) wake a parked worker
//
// The worker woken will itself either park or go busy, so the duty cannot be dropped. All accesses
// are sequentially consistent: of a worker that parks and one that goes busy, one sees the other.
#pragma once

#include <atomic>

#include "os/cpu.hpp"
#include "topology/ids.hpp"

namespace hearth::detail {

class alignas(os::cache_span) Watch {
 public:
  explicit Watch(unsigned workers) noexcept : workers_{workers} {}

  void begin_park() noexcept { parked_.fetch_add(1); }
  void end_park() noexcept { parked_.fetch_sub(1); }

  [[nodiscard]] bool anyone_awake() const noexcept { return parked_.load() < workers_; }
  [[nodiscard]] bool is_held_by(WorkerId worker) const noexcept { return holder_.load() == worker; }

  // Returns whether `worker` now holds the watch.
  bool volunteer(WorkerId worker) noexcept {
    WorkerId holder = holder_.load();
    return holder == worker ||
           (holder == no_worker && holder_.compare_exchange_strong(holder, worker));
  }

  // For the holder, parked, when all is quiet. It must then ask anyone_awake() once more.
  void resign() noexcept { holder_.store(no_worker); }

  // For a worker that is going busy, which gives up the watch if it held it.
  bool needs_holder(WorkerId worker) noexcept {
    if (!stirred_.load(std::memory_order_relaxed)) stirred_.store(true, std::memory_order_relaxed);
    if (is_held_by(worker)) resign();
    return holder_.load() == no_worker && parked_.load() > 0;
  }

  // Whether any worker has gone busy since the holder last asked.
  bool was_stirred() noexcept {
    return stirred_.load(std::memory_order_relaxed) &&
           stirred_.exchange(false, std::memory_order_relaxed);
  }

 private:
  unsigned workers_;
  std::atomic<unsigned> parked_{0};
  std::atomic<WorkerId> holder_{no_worker};
  std::atomic<bool> stirred_{false};
};

}  // namespace hearth::detail
