// What it costs to run a woken fiber on a given worker. wakeup.hpp takes the cheapest.
//
//   cost = backlog + waking + moving + slowdown + harm
//
// All five are times, and rest on what the fiber has been measured to do. For one with nothing
// cached only the first two are left, and it is placed as work stealing would place it.
#pragma once

#include <algorithm>
#include <hearth/policy.hpp>
#include <optional>

#include "policy/record.hpp"
#include "policy/reservation.hpp"
#include "policy/view.hpp"

namespace hearth::detail::policy {

// The fiber that caused a wakeup, when its worker could take a handoff.
struct Waker {
  const FiberRecord* record;  // null if it is exiting
  bool queue_is_empty;
  Duration bond{};  // what being on one worker is worth to the two ends of a connection
};

struct Wakeup {
  FiberKey fiber;
  const FiberRecord& record;
  Instant due;
  Instant now;
  WorkerId here = no_worker;  // the worker deciding, if any
  std::optional<Waker> waker = std::nullopt;
  bool pinned = false;
  LlcId gather_in = no_llc;     // its group's preferred LLC, if that counts for this wakeup
  bool is_own_event = false;    // a timer or I/O, served by its last worker
  Duration unseen{};            // for how long before `due` its I/O may have been ready
  bool balance_is_due = false;  // the first wakeup that `here` places in a balance period
};

// A light load is cheapest on few workers, whose caches stay warm while the others stay asleep.
inline bool packs(const Policy& policy, const Wakeup& wakeup) noexcept {
  return policy.pack && wakeup.is_own_event && wakeup.record.run() <= tuning::packed_run;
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

  // On its last worker, which is busy. A fiber that is late expects to wait as long again.
  [[nodiscard]] Duration of_waiting() const noexcept {
    const Duration backlog = view_.backlog(record_.last, wakeup_.now);
    return std::max(backlog, wakeup_.now - wakeup_.due) + slowdown(record_.last);
  }

  [[nodiscard]] Duration waking(WorkerId worker) const noexcept {
    if (worker == wakeup_.here) return {};
    const Duration wake = wake_cost(view_, worker);
    return wake == tuning::wake_parked && packs(policy_, wakeup_) ? tuning::packed_run : wake;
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

  // The same for the waker, if this fiber takes its place and it has left no other work there. A
  // brief one is in nobody's way, though it seems so: a sleep during an untimed run reads as none.
  [[nodiscard]] Duration harm_to(const Waker& waker) const noexcept {
    if (policy_.reservation == Policy::Reservation::off || waker.record == nullptr ||
        !waker.queue_is_empty || waker.record->short_sleep() == Duration::zero() ||
        record_.is_brief()) {
      return {};
    }
    const Instant returns = wakeup_.now + waker.record->short_sleep();
    return harm_to({.until = returns, .stake = waker.record->move_cost()}, wakeup_.here);
  }

  // Whether the fiber would still be running there when the owner of a reservation returns.
  [[nodiscard]] bool overstays(WorkerId worker) const noexcept {
    return overlap(reservation_against(worker), worker) > Duration::zero();
  }

 private:
  [[nodiscard]] Reservation reservation_against(WorkerId worker) const noexcept {
    if (policy_.reservation == Policy::Reservation::off || !is_reserved(view_, worker)) return {};
    const Reservation held = view_.reservation(worker);
    return held.holds_against(wakeup_.fiber, wakeup_.now) ? held : Reservation{};
  }

  [[nodiscard]] Duration overlap(const Reservation& held, WorkerId worker) const noexcept {
    if (!held.holds(wakeup_.now)) return {};
    const Duration move = record_.move_cost(view_.topology().distance(record_.last, worker));
    return std::max(wakeup_.now + record_.run() + move - held.until, Duration::zero());
  }

  // The owner sits out the overlap, or moves in turn if that is less.
  [[nodiscard]] Duration harm_to(const Reservation& held, WorkerId worker) const noexcept {
    return std::min(overlap(held, worker), tuning::move_weight * held.stake);
  }

  const Policy& policy_;
  const V& view_;
  const Wakeup& wakeup_;
  const FiberRecord& record_;
  Duration work_;
};

}  // namespace hearth::detail::policy
