// When the threads in reserve run: spares, and workers for which the process no longer has a CPU.
//
// Each is *dormant* until it is needed: it is never listed as idle, watches nobody, and passes on
// any fiber that is not pinned to it. Once called it is an idle worker like any other, and takes
// over as they do. There is one for each stuck worker, so as many threads keep running fibers as
// there are active workers.
#pragma once

#include <algorithm>
#include <ranges>

#include "core/run_clock.hpp"
#include "policy/steal.hpp"

namespace hearth::detail::core {

// Where a fiber that wants to be pinned goes from a spare.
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

  // Calls or dismisses one spare. `start(spare)` must give it a thread, unless it has one or none
  // can be had, and returns whether it has. This returns whether to review again: with no spare on
  // duty, a parked worker will watch the busy ones, or ring for the monitor as it goes busy itself.
  template <class Start>
  bool review(Instant now, Start start) noexcept {
    if (!shared_.has_reserve() && !has_dormant_workers_) return false;
    const bool steals = policy::steals(shared_.policy());
    recall_workers(steals);
    const Census count = take_census(now, steals);
    const unsigned wanted =
        steals ? std::max(count.stuck_workers, count.has_stuck_spare ? 1U : 0U) : 0;
    const bool calls = count.free_spares < wanted && !count.any_idle &&
                       count.first_dormant != no_worker && start(count.first_dormant);
    if (calls) call(count.first_dormant, count.uncovered);
    if (count.free_spares > wanted) set_dormant(count.last_free, true);
    return count.free_spares != 0 || count.has_stuck_spare || calls ||
           (steals && !shared_.watch.has_parked_worker());
  }

 private:
  struct Census {
    unsigned stuck_workers = 0;
    unsigned free_spares = 0;  // on duty, and not stuck themselves
    bool any_idle = false;
    bool has_stuck_spare = false;
    WorkerId uncovered{};  // a stuck worker for the next spare to stand in for
    WorkerId last_free = no_worker;
    WorkerId first_dormant = no_worker;
  };

  // Under a policy that does not steal, fibers stay where they are, and every worker runs.
  [[nodiscard]] bool is_in_reserve(WorkerId id, bool steals) const noexcept {
    return topology_.is_spare(id) || (steals && shared_.remote(id).is_surplus.get());
  }

  void recall_workers(bool steals) noexcept {
    has_dormant_workers_ = false;
    for (const WorkerId id : topology_.all_seats() | std::views::take(topology_.workers())) {
      if (!shared_.remote(id).dormant.load()) continue;
      set_dormant(id, is_in_reserve(id, steals));
    }
  }

  void call(WorkerId id, WorkerId stuck) noexcept {
    shared_.remote(id).victim.store(stuck);
    if (topology_.is_spare(id)) {
      shared_.remote(id).number.set(stuck);
      const unsigned started = index(id) + 1 - topology_.workers();
      shared_.spares_started.set(std::max(shared_.spares_started.get(), started));
      shared_.spares_called.set(shared_.spares_called.get() + 1);
    }
    set_dormant(id, false);
  }

  [[nodiscard]] Census take_census(Instant now, bool steals) const noexcept {
    // A surplus worker would share a CPU with an active one, and each would then seem stuck.
    const bool has_spares = topology_.seats() != topology_.workers();
    const Duration limit = has_spares ? tuning::stuck_after : tuning::stuck_for_surplus;
    Census count;
    for (unsigned w = topology_.seats(); w-- > 0;) {
      const auto id = static_cast<WorkerId>(w);
      const Remote<H>& remote = shared_.remote(id);
      const bool in_reserve = is_in_reserve(id, steals);
      if (remote.is_stuck(now, limit)) {
        count.has_stuck_spare |= in_reserve && (topology_.is_spare(id) || !remote.dormant.load());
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
    has_dormant_workers_ |= dormant && !topology_.is_spare(id);
    if (shared_.remote(id).dormant.exchange(dormant) != dormant) shared_.remote(id).unpark();
  }

  Shared<H>& shared_;
  const Topology& topology_;
  bool has_dormant_workers_ = false;
};

// All that the monitor does in a period. Returns whether it is still needed.
template <Host H, class Start>
bool tick_monitor(const Shared<H>& shared, Spares<H>& spares, Instant now, Start start) noexcept {
  const bool needs_spares = spares.review(now, start);
  return cut_counts_short(shared) || needs_spares;
}

}  // namespace hearth::detail::core
