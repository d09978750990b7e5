// What it costs to run a woken fiber on a given worker. wakeup.hpp takes the cheapest.
//
//   cost = backlog + waking + moving + slowdown + harm
//
// All five are times, and rest on what the fiber has been measured to do. For one with nothing
// cached only the first two are left, and it is placed as work stealing would place it.
#pragma once

#include <algorithm>
#include <hearth/policy.hpp>

#include "policy/record.hpp"
#include "policy/reservation.hpp"
#include "policy/view.hpp"

namespace hearth::detail::policy {

struct Wakeup {
  FiberKey fiber;
  const FiberRecord& record;
  Instant due;
  WorkerId here = no_worker;  // the worker deciding, if any
  bool may_hand_off = false;  // its waker is about to block, and nothing else is next there
  const FiberRecord* waker = nullptr;  // if that one then leaves no other work there
  bool pinned = false;
  LlcId gather_in = no_llc;     // its group's preferred LLC, if that counts for this wakeup
  bool is_own_event = false;    // a timer or I/O, served by its last worker
  Duration unseen{};            // for how long before `due` its I/O may have been ready
  bool balance_is_due = false;  // the first wakeup that `here` places in a balance period
};

// A light load is cheapest on few workers, whose caches stay warm while the others stay asleep.
inline bool packs(const Policy& policy, const Wakeup& wakeup) noexcept {
  return policy.pack && wakeup.is_own_event && wakeup.record.run() <= tuning::slowest_wake;
}

template <View V>
class Costs {
 public:
  // `work` is the running time over which a slow core counts.
  Costs(const Policy& policy, const V& view, const Wakeup& wakeup, Duration work) noexcept
      : policy_{policy}, view_{view}, wakeup_{wakeup}, record_{wakeup.record}, work_{work} {}

  [[nodiscard]] Duration if_idle(WorkerId worker) const noexcept {
    return waking(worker) + moving(worker) + slowdown(worker) + harm(worker);
  }

  // On its last worker, which is busy.
  [[nodiscard]] Duration of_waiting() const noexcept {
    return view_.backlog(record_.last) + slowdown(record_.last);
  }

  [[nodiscard]] Duration waking(WorkerId worker) const noexcept {
    if (worker == wakeup_.here) return {};
    if (!view_.is_parked(worker)) return tuning::wake_spinning;
    return packs(policy_, wakeup_) ? tuning::slowest_wake : tuning::wake_parked;
  }

  [[nodiscard]] Duration moving(WorkerId worker) const noexcept {
    return scale_by(view_.topology().distance(record_.last, worker), record_.patience());
  }

  [[nodiscard]] Duration slowdown(WorkerId worker) const noexcept {
    const Seat& seat = view_.topology().seat(worker);
    const Mask siblings = seat.core & ~seat.self;
    const bool shares_core =
        policy_.whole_cores && siblings != 0 && (siblings & ~view_.idle(seat.shard)) != 0;
    const bool is_slow = policy_.fast_cores && !view_.topology().is_fast(worker);
    return work_ * ((shares_core ? 1 : 0) + (is_slow ? 1 : 0)) / tuning::slowdown_share;
  }

  // To the fiber for which an idle worker is reserved.
  [[nodiscard]] Duration harm(WorkerId worker) const noexcept {
    return harm_to(reservation_against(worker), worker);
  }

  // The same for the waker, which is about to reserve its own. A brief fiber is in nobody's way.
  [[nodiscard]] Duration harm_to_waker() const noexcept {
    const FiberRecord* waker = wakeup_.waker;
    if (policy_.reservation == Policy::Reservation::off || waker == nullptr || record_.is_brief())
      return {};
    return harm_to({.until = view_.now() + waker->short_sleep(), .move_cost = waker->move_cost()},
                   wakeup_.here);
  }

  // Whether the fiber would still be running there when the owner of a reservation returns.
  [[nodiscard]] bool overstays(WorkerId worker) const noexcept {
    return overlap(reservation_against(worker), worker) > Duration::zero();
  }

 private:
  [[nodiscard]] Reservation reservation_against(WorkerId worker) const noexcept {
    if (policy_.reservation == Policy::Reservation::off || !is_reserved(view_, worker)) return {};
    const Reservation held = view_.reservation(worker);
    return held.owner != wakeup_.fiber ? held : Reservation{};
  }

  [[nodiscard]] Duration overlap(const Reservation& held, WorkerId worker) const noexcept {
    if (!held.holds(view_.now())) return {};
    const Instant ends = view_.now() + record_.run() + (moving(worker) / tuning::move_weight);
    return std::max(ends - held.until, Duration::zero());
  }

  // The owner sits out the overlap, or moves in turn if that is less.
  [[nodiscard]] Duration harm_to(const Reservation& held, WorkerId worker) const noexcept {
    return std::min(overlap(held, worker), tuning::move_weight * held.move_cost);
  }

  const Policy& policy_;
  const V& view_;
  const Wakeup& wakeup_;
  const FiberRecord& record_;
  Duration work_;
};

}  // namespace hearth::detail::policy
