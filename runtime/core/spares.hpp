// When spare threads run.
//
// A spare is a worker that is *dormant* until it is needed: it is never listed as idle, watches
// nobody, and passes on any fiber that reaches it. Once called it is an idle worker like any other,
// and takes over as they do. There is one for each stuck worker, so as many threads keep running
// fibers as there are workers.
#pragma once

#include <algorithm>
#include <ranges>

#include "core/shared.hpp"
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
    if (topology_.seats() == topology_.workers()) return false;
    const Census count = take_census(now);
    const bool steals = policy::steals(shared_.policy());
    const unsigned wanted =
        steals ? std::max(count.stuck_workers, count.has_stuck_spare ? 1U : 0U) : 0;
    if (count.free_spares > wanted) {
      set_dormant(count.last_free, true);
    } else if (count.free_spares < wanted && !count.any_idle && count.first_dormant != no_worker &&
               start(count.first_dormant)) {
      Remote<H>& spare = shared_.remote(count.first_dormant);
      spare.number.set(count.uncovered);
      spare.victim.store(count.uncovered);
      const unsigned started = index(count.first_dormant) + 1 - topology_.workers();
      shared_.spares_started.set(std::max(shared_.spares_started.get(), started));
      set_dormant(count.first_dormant, false);
      shared_.spares_called.set(shared_.spares_called.get() + 1);
    }
    return on_duty_ != 0 || count.has_stuck_spare || (steals && !shared_.watch.has_parked_worker());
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

  [[nodiscard]] Census take_census(Instant now) const noexcept {
    Census count;
    for (unsigned w = topology_.seats(); w-- > 0;) {
      const auto id = static_cast<WorkerId>(w);
      const Remote<H>& remote = shared_.remote(id);
      if (remote.is_stuck(now)) {
        count.has_stuck_spare |= topology_.is_spare(id);
        if (!topology_.is_spare(id) && count.stuck_workers++ <= count.free_spares)
          count.uncovered = id;
      } else if (remote.dormant.load()) {
        if (!remote.is_busy()) count.first_dormant = id;
      } else {
        count.any_idle |= !remote.is_busy();
        if (topology_.is_spare(id) && count.free_spares++ == 0) count.last_free = id;
      }
    }
    return count;
  }

  void set_dormant(WorkerId spare, bool dormant) noexcept {
    on_duty_ = dormant ? on_duty_ - 1 : on_duty_ + 1;
    shared_.remote(spare).dormant.store(dormant);
    shared_.remote(spare).unpark();
  }

  Shared<H>& shared_;
  const Topology& topology_;
  unsigned on_duty_ = 0;
};

}  // namespace hearth::detail::core
