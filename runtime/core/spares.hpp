// When the threads in reserve run: spares, and workers for which the process no longer has a CPU.
//
// Each is *dormant* until it is needed: it is never listed as idle, watches nobody, and passes on
// any fiber that is not pinned to it. Once called it is an idle worker that also sweeps the stuck
// ones at every watch period. There is one for each stuck worker, so as many threads keep running
// fibers as there are active workers.
//
// A thread that computes counts as stuck too, and the kernel then shares its CPU with the spare, as
// it would between threads. That cannot add to the work done, so only a few such threads are
// replaced at once, and the rest slowly.
#pragma once

#include <algorithm>
#include <ranges>

#include "core/shared.hpp"
#include "policy/steal.hpp"

namespace hearth::detail::core {

// Where a fiber that needs a worker goes from a spare.
template <Host H>
WorkerId least_stuck_worker(const Shared<H>& shared) noexcept {
  const auto workers = shared.topology.all_seats() | std::views::take(shared.topology.workers());
  return std::ranges::max(workers, {}, [&](WorkerId id) {
    return shared.remote(id).is_busy() ? shared.remote(id).attended_at.get() : never;
  });
}

template <Host H>
class Spares {
 public:
  explicit Spares(Shared<H>& shared) noexcept : shared_{shared}, topology_{shared.topology} {}

  // For the watchdog's thread. Calls or dismisses one spare, and returns whether to review again
  // after `spare_after`. `threads.start_spare(id)` must give a spare its Remote and a thread,
  // unless it has them or none can be had, and returns whether it has. `threads.is_asleep(id)`
  // tells whether a thread is blocked in the kernel.
  template <class Threads>
  bool review(Instant now, Threads& threads) noexcept {
    const bool steals = policy::steals(shared_.policy());
    recall_workers(steals);
    const Census count = take_census(now, steals);
    const unsigned wanted =
        steals ? std::max(count.stuck_workers, std::min(count.stuck_spares, 1U)) : 0;
    const bool is_short = count.free_spares < wanted && !count.any_idle;
    if (is_short && count.first_dormant != no_worker && may_add_thread(count, now, threads) &&
        threads.start_spare(count.first_dormant)) {
      call(count.first_dormant, count.uncovered);
      called_last_ = count.first_dormant;
      called_at_ = now;
    }
    if (count.free_spares > wanted) set_dormant(count.last_free, true);
    return is_short || count.free_spares + count.stuck_spares != 0;
  }

  // After a review. A parked worker will watch the busy ones, or arm it as it goes busy itself.
  [[nodiscard]] bool needs_watchdog() const noexcept {
    return policy::steals(shared_.policy()) && shared_.has_reserve() &&
           !shared_.watch.has_parked_worker();
  }

 private:
  struct Census {
    unsigned stuck_workers = 0;
    unsigned free_spares = 0;  // on duty, and not stuck themselves
    unsigned stuck_spares = 0;
    bool any_idle = false;
    WorkerId uncovered{};  // a stuck worker for the next spare to stand in for
    WorkerId last_free = no_worker;
    WorkerId first_dormant = no_worker;
  };

  // Under a policy that does not steal, fibers stay where they are, and every worker runs.
  [[nodiscard]] bool is_in_reserve(WorkerId id, bool steals) const noexcept {
    return topology_.is_spare(id) || (steals && shared_.remote(id).is_surplus.get());
  }

  // The spare that was called last shows what kind of fiber is waiting for the next.
  template <class Threads>
  bool may_add_thread(const Census& count, Instant now, Threads& threads) const noexcept {
    const unsigned active = topology_.workers() - shared_.surplus_workers();
    return count.stuck_spares < tuning::computing_spares * active ||
           now - called_at_ >= tuning::slow_spare_period || threads.is_asleep(called_last_);
  }

  void recall_workers(bool steals) noexcept {
    for (const WorkerId id : topology_.all_seats() | std::views::take(topology_.workers())) {
      if (!shared_.remote(id).dormant.load()) continue;
      set_dormant(id, is_in_reserve(id, steals));
    }
  }

  void call(WorkerId id, WorkerId stuck) noexcept {
    shared_.remote(id).victim.store(stuck);
    if (topology_.is_spare(id)) {
      shared_.remote(id).number.set(stuck);
      shared_.spares_called.set(shared_.spares_called.get() + 1);
    }
    set_dormant(id, false);
  }

  [[nodiscard]] Census take_census(Instant now, bool steals) const noexcept {
    // A surplus worker would share a CPU with an active one, and each would then seem stuck.
    const bool has_spares = topology_.seats() != topology_.workers();
    const Duration limit = has_spares ? tuning::spare_after : tuning::stuck_for_surplus;
    Census count;
    unsigned w = shared_.seats_built();
    if (w < topology_.seats()) count.first_dormant = static_cast<WorkerId>(w);
    while (w-- > 0) {
      const auto id = static_cast<WorkerId>(w);
      const Remote<H>& remote = shared_.remote(id);
      const bool in_reserve = is_in_reserve(id, steals);
      if (remote.is_stuck(now, limit)) {
        if (in_reserve && (topology_.is_spare(id) || !remote.dormant.load())) ++count.stuck_spares;
        if (!in_reserve && count.stuck_workers++ <= count.free_spares) count.uncovered = id;
      } else if (remote.dormant.load()) {
        if (!remote.is_busy()) count.first_dormant = id;
      } else {
        count.any_idle |= !remote.is_busy();
        if (in_reserve && count.free_spares++ == 0) count.last_free = id;
      }
    }
    return count;
  }

  void set_dormant(WorkerId id, bool dormant) noexcept {
    if (shared_.remote(id).dormant.exchange(dormant) != dormant) shared_.remote(id).unpark();
  }

  Shared<H>& shared_;
  const Topology& topology_;
  Instant called_at_;
  WorkerId called_last_{};
};

}  // namespace hearth::detail::core
