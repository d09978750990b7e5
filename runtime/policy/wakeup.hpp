// Where a woken fiber goes.
//
// A fiber that runs on its last worker finds its data in that core's cache; one that runs anywhere
// else pays to refill it. Taking any idle worker looks free, but that worker's own fiber is often
// about to wake, finds it taken, and moves too: one move starts a chain. The rules below break the
// chain from both ends. A worker is *reserved* for the fiber that has just left it, and a fiber
// *waits* for its busy worker when the wait is shorter than the move. Both rest on what the fiber
// has been measured to do, so a fiber with nothing cached is placed as work stealing would place
// it.
//
// Nothing here acts: the caller supplies the view, and carries out the answer.
#pragma once

#include <algorithm>
#include <cstdint>
#include <hearth/policy.hpp>
#include <optional>

#include "policy/record.hpp"
#include "policy/reservation.hpp"
#include "policy/search.hpp"
#include "policy/view.hpp"

namespace hearth::detail::policy {

// In the order of Stats::Decisions.
enum class Reason : std::uint8_t {
  handoff,
  last_worker,
  better_core,
  sibling,
  waited,
  searched,
  took_reserved,
  queued,
  pinned,
  group,
};

inline constexpr unsigned reason_count = index(Reason::group) + 1;

// Whether the worker was chosen as an idle one, and so must be claimed.
constexpr bool takes_idle_worker(Reason reason) noexcept {
  return reason != Reason::handoff && reason != Reason::waited && reason != Reason::queued &&
         reason != Reason::pinned;
}

struct Placement {
  WorkerId worker;
  Reason reason;
  Duration patience{};  // from the due time, against a thief in the same LLC
  bool packs = false;
};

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
  bool balance_is_due = false;  // the first wakeup that `here` places in a balance period
};

namespace rules {

template <View V>
Duration cost_of_moving(const V& view, const Wakeup& wakeup, WorkerId to) noexcept {
  return wakeup.record.move_cost(view.topology().distance(wakeup.record.last, to));
}

// The waker would come back to find the wakee on its worker, when the wakee had somewhere to go. A
// brief wakee is in nobody's way, though it seems so: a sleep during an untimed run reads as none.
template <View V>
bool handoff_would_evict(const Policy& policy, const V& view, const Wakeup& wakeup,
                         const Waker& waker, Duration saved) noexcept {
  if (policy.reservation == Policy::Reservation::off || waker.record == nullptr ||
      !waker.queue_is_empty || waker.record->short_sleep() == Duration::zero() ||
      wakeup.record.is_brief() || !has(policy, Rule::no_eviction)) {
    return false;
  }
  const Duration overlap = wakeup.record.run() - waker.record->short_sleep();
  const Duration loss = std::min(overlap, waker.record->move_cost());
  if (loss <= saved) return false;
  const WorkerId other = Search{policy, view, wakeup.record.last}.anywhere();
  // For a wakee that is here, `saved` has assumed that the other worker is spinning.
  return other != no_worker && (wakeup.record.last != wakeup.here ||
                                loss > saved - tuning::wake_spinning + wake_cost(view, other));
}

// Rule 1.
template <View V>
bool hand_off(const Policy& policy, const V& view, const Wakeup& wakeup) noexcept {
  if (!policy.handoff || !wakeup.waker) return false;
  const Waker& waker = *wakeup.waker;
  if (waker.record != nullptr && waker.record->run_after_wake() > tuning::about_to_block) {
    return false;
  }
  Duration saved = waker.bond;
  if (wakeup.record.last != wakeup.here) {
    if (wakeup.pinned) return false;
    saved += wake_cost(view, wakeup.record.last) - cost_of_moving(view, wakeup, wakeup.here);
    if (saved <= Duration::zero()) return false;
  } else if (wakeup.pinned) {
    return true;
  } else {
    saved += tuning::wake_spinning + wakeup.record.move_cost();
  }
  return !handoff_would_evict(policy, view, wakeup, waker, saved);
}

// A group's fiber outside the group's LLC goes to an idle worker inside.
template <View V>
WorkerId gather(const Policy& policy, const V& view, const Wakeup& wakeup) noexcept {
  const Topology& topology = view.topology();
  if (wakeup.gather_in == no_llc || topology.seat(wakeup.record.last).llc == wakeup.gather_in) {
    return no_worker;
  }
  const Range workers = topology.llc(wakeup.gather_in).workers;
  const unsigned origin = workers.begin + (index(wakeup.record.last) % workers.size());
  return Search{policy, view, static_cast<WorkerId>(origin)}.in_llc();
}

// Rules 2 and 3: a core that would do `work` faster than `warm` by more than the move costs.
template <View V>
WorkerId better_core(const Policy& policy, const V& view, const Wakeup& wakeup, Search<V>& search,
                     WorkerId warm, Duration work) noexcept {
  const auto repays = [&](WorkerId core, int eighths) {
    return core != no_worker && core != warm &&
           work * eighths / 8 > cost_of_moving(view, wakeup, core) + wake_cost(view, core);
  };
  if (policy.whole_cores && search.has_busy_sibling(warm)) {
    // Only work that lasts could repay a move to another LLC.
    const bool may_leave = work > wakeup.record.run() && wakeup.gather_in == no_llc;
    const WorkerId core = may_leave ? search.whole_core_anywhere() : search.whole_core_in_llc();
    if (repays(core, tuning::smt_slowdown_eighths)) return core;
  }
  if (policy.fast_cores && !view.topology().is_fast(warm)) {
    const WorkerId core = search.fast_core_in_llc();
    if (repays(core, tuning::slow_core_eighths)) return core;
  }
  return no_worker;
}

// Once a balance period: a core on which the fiber would gain, over that period, more than the move
// costs. Short runs never repay a move one by one, and would share a core beside idle ones for
// ever.
template <View V>
WorkerId upgrade(const Policy& policy, const V& view, const Wakeup& wakeup) noexcept {
  if (!policy.balance || !has(policy, Rule::upgrade) || wakeup.pinned ||
      policy.placement != Policy::Placement::nearest)
    return no_worker;
  const WorkerId last = wakeup.record.last;
  Search search{policy, view, last};
  const Duration work = tuning::balance_period * wakeup.record.load() / full_load;
  const WorkerId core = better_core(policy, view, wakeup, search, last, work / 2);
  return core != no_worker && view.idle_for(core, wakeup.now) >= tuning::load_period ? core
                                                                                     : no_worker;
}

// Rule 2: whether the fiber may use its idle last worker, which may be reserved for another.
template <View V>
bool may_use_last(const Policy& policy, const V& view, const Wakeup& wakeup,
                  Search<V>& search) noexcept {
  if (!search.origin_is_idle()) return false;
  if (!search.origin_is_reserved()) return true;
  const Reservation held = view.reservation(wakeup.record.last);
  if (!held.holds_against(wakeup.fiber, wakeup.now)) return true;
  const Duration overlap = wakeup.now + wakeup.record.run() - held.until;
  // An owner that may wait for its worker loses no more than the overlap.
  const Duration owners_loss = policy.wait_warm ? std::min(overlap, held.stake) : held.stake;
  if (overlap <= Duration::zero() || wakeup.record.move_cost() > owners_loss) return true;
  search.remember(wakeup.record.last);
  return false;
}

// Whether pack() applies to it.
inline bool packs(const Policy& policy, const Wakeup& wakeup) noexcept {
  return policy.pack && wakeup.is_own_event && wakeup.record.run() <= tuning::packed_run;
}

template <View V>
bool evens(const Policy& policy, const V& view, const Wakeup& wakeup, WorkerId to) noexcept {
  const FiberRecord& record = wakeup.record;
  const bool near = view.topology().distance(record.last, to) <= Distance::llc;
  return policy.balance &&
         !(packs(policy, wakeup) && stays_packed(policy, view, record.last, wakeup.now)) &&
         is_imbalance(view, record.last, to, record.load(),
                      near ? record.tolerance() : Duration::max(), wakeup.now);
}

// A fiber whose timer or I/O had to wait for its worker finds that worker idle at last. A spinning
// worker would have seen the wait and weighed taking the fiber; this does so for a parked one.
template <View V>
WorkerId relief(const Policy& policy, const V& view, const Wakeup& wakeup,
                Search<V>& search) noexcept {
  if (!policy.balance || !has(policy, Rule::relief) ||
      wakeup.now - wakeup.due <= wakeup.record.run() / 4 ||
      wakeup.record.tolerance() == Duration::max()) {
    return no_worker;
  }
  const WorkerId other = search.other_in_llc();
  const bool helps =
      other != no_worker && view.is_parked(other) && evens(policy, view, wakeup, other);
  return helps ? other : no_worker;
}

// A light load is cheapest on few workers, whose caches stay warm while the others stay asleep. A
// fiber with little to lose therefore leaves a worker that its own timer or I/O has woken, for the
// first that is idle and has room for both loads. Waiting counts as load, so delay ends this.
template <View V>
WorkerId pack(const Policy& policy, const V& view, const Wakeup& wakeup) noexcept {
  const FiberRecord& record = wakeup.record;
  if (!packs(policy, wakeup) || record.move_cost() > tuning::wake_parked) return no_worker;
  const Seat& seat = view.topology().seat(record.last);
  const Mask before = view.idle(seat.shard) & ~view.reserved(seat.shard) & (seat.self - 1);
  if (before == 0) return no_worker;
  const WorkerId first = view.topology().shard(seat.shard).worker_at(first_from(before, 0));
  const bool fits =
      view.load(first, wakeup.now) + view.load(record.last, wakeup.now) < tuning::packed_load;
  return fits && (view.topology().is_fast(first) || !view.topology().is_fast(record.last))
             ? first
             : no_worker;
}

// Waking a parked worker costs the waker a system call, and a fiber that serves many may do little
// else. So one with less to lose goes to the first that is still spinning. `service`.
template <View V>
WorkerId spinning_instead(const Policy& policy, const V& view, const Wakeup& wakeup) noexcept {
  const FiberRecord& record = wakeup.record;
  if (!policy.pack || policy.reservation == Policy::Reservation::strict || wakeup.is_own_event ||
      record.run() > tuning::packed_run || record.patience() > tuning::wake_parked ||
      !view.is_parked(record.last) || !has(policy, Rule::spinning_first)) {
    return no_worker;
  }
  const ShardId shard = view.topology().seat(record.last).shard;
  const Mask spinning = view.idle(shard) & ~view.parked(shard);
  if (spinning == 0) return no_worker;
  const WorkerId first = view.topology().shard(shard).worker_at(first_from(spinning, 0));
  const bool is_kept =
      is_reserved(view, first) && view.reservation(first).stake > record.move_cost();
  return is_kept ? no_worker : first;
}

// Rules 5 and 6. Failing both, its worker is `no_worker`.
template <View V>
Placement vacancy(const Policy& policy, Search<V>& search) noexcept {
  const bool soft = policy.reservation == Policy::Reservation::soft;
  for (const auto level : {&Search<V>::in_llc, &Search<V>::beyond_llc}) {
    if (const WorkerId idle = (search.*level)(); idle != no_worker) {
      return {idle, Reason::searched};
    }
    if (soft && search.remembered() != no_worker) {
      return {search.remembered(), Reason::took_reserved};
    }
  }
  return {no_worker, Reason::queued};
}

// Rule 4: the patience with which to wait for the busy last worker, or zero if `other` is better.
template <View V>
Duration wait_for_warm(const Policy& policy, const V& view, const Wakeup& wakeup,
                       const Placement& other) noexcept {
  const WorkerId last = wakeup.record.last;
  const bool has_other = other.worker != no_worker;
  Duration wake = has_other ? wake_cost(view, other.worker) : Duration::zero();
  if (wake == tuning::wake_parked && packs(policy, wakeup)) wake = tuning::packed_run;
  const Distance distance =
      has_other ? view.topology().distance(last, other.worker) : Distance::llc;
  Duration cost = wake + wakeup.record.patience(distance);
  if (other.reason == Reason::took_reserved) {
    // Its owner will have to sit out this run, or move in turn.
    const Duration stay = wakeup.record.run() + wakeup.record.move_cost(distance);
    cost += tuning::move_weight * std::min(stay, view.reservation(other.worker).stake);
  }
  if (wakeup.now - wakeup.due >= cost || view.backlog(last, wakeup.now) >= cost ||
      (has_other && evens(policy, view, wakeup, other.worker))) {
    return Duration::zero();
  }
  return distance <= Distance::llc ? std::max(cost, wakeup.record.patience())
                                   : wakeup.record.patience() + wake;
}

// The `any` placement: no memory, and no topology beyond what bounds the search.
template <View V>
Placement any_idle(const Policy& policy, const V& view, const Wakeup& wakeup) noexcept {
  if (wakeup.here != no_worker && is_idle(view, wakeup.here))
    return {wakeup.here, Reason::searched};
  const auto shuffled =
      static_cast<std::uint64_t>(wakeup.now.time_since_epoch().count()) * 0x9E37'79B9'7F4A'7C15U;
  const auto origin = static_cast<WorkerId>((shuffled >> 32U) % view.topology().workers());
  Search search{policy, view, origin};
  Placement found = vacancy(policy, search);
  if (found.worker == no_worker) found.worker = wakeup.here != no_worker ? wakeup.here : origin;
  return found;
}

}  // namespace rules

// The patience of a fiber that finds no worker free.
inline Duration patience_of(const Policy& policy, const FiberRecord& record) noexcept {
  return policy.wait_warm ? record.patience() : Duration::zero();
}

// The commonest case of rule 1, which needs no view: a wakee that last ran on the waker's worker,
// and whose runs are too short to keep the waker from anything.
inline bool is_plain_handoff(const Policy& policy, WorkerId here, const FiberRecord& waker,
                             const FiberRecord& wakee) noexcept {
  return policy.handoff && wakee.last == here && waker.run_after_wake() <= tuning::about_to_block &&
         wakee.run() <= tuning::wake_spinning;
}

// Rules 2 to 7.
template <View V>
Placement place_without_handoff(const Policy& policy, const V& view,
                                const Wakeup& wakeup) noexcept {
  const WorkerId last = wakeup.record.last;
  if (wakeup.pinned || policy.placement == Policy::Placement::fixed) return {last, Reason::pinned};
  if (const WorkerId inside = rules::gather(policy, view, wakeup); inside != no_worker) {
    return {inside, Reason::group};
  }
  if (policy.placement == Policy::Placement::any) return rules::any_idle(policy, view, wakeup);

  Search search{policy, view, last, wakeup.here};
  const bool use_last = rules::may_use_last(policy, view, wakeup, search);
  WorkerId warm = use_last ? last : no_worker;
  if (!use_last && policy.siblings) warm = search.sibling();
  if (const WorkerId first = use_last ? rules::pack(policy, view, wakeup) : no_worker;
      first != no_worker) {
    return {.worker = first, .reason = Reason::searched, .packs = true};
  }
  if (const WorkerId first = use_last ? rules::spinning_instead(policy, view, wakeup) : no_worker;
      first != no_worker) {
    return {.worker = first, .reason = Reason::searched, .packs = true};
  }
  if (warm != no_worker) {
    const WorkerId core =
        rules::better_core(policy, view, wakeup, search, warm, wakeup.record.run());
    if (core != no_worker) return {core, Reason::better_core};
    const WorkerId other = use_last ? rules::relief(policy, view, wakeup, search) : no_worker;
    if (other != no_worker) return {other, Reason::searched};
    return {warm, use_last ? Reason::last_worker : Reason::sibling};
  }

  // Rule 4 is judged after the search, since what a move costs depends on where it leads.
  const Placement elsewhere = rules::vacancy(policy, search);
  if (policy.wait_warm && !search.origin_is_idle()) {
    const Duration patience = rules::wait_for_warm(policy, view, wakeup, elsewhere);
    if (patience != Duration::zero()) return {last, Reason::waited, patience};
  }
  if (elsewhere.worker != no_worker) return elsewhere;
  return {last, Reason::queued, patience_of(policy, wakeup.record)};
}

template <View V>
Placement place(const Policy& policy, const V& view, const Wakeup& wakeup) noexcept {
  if (wakeup.balance_is_due) [[unlikely]] {
    const WorkerId core = rules::upgrade(policy, view, wakeup);
    if (core != no_worker) return {core, Reason::better_core};
  }
  if (rules::hand_off(policy, view, wakeup)) {
    const bool stays = wakeup.record.last == wakeup.here;
    return {wakeup.here, Reason::handoff,
            stays ? patience_of(policy, wakeup.record) : Duration::zero()};
  }
  return place_without_handoff(policy, view, wakeup);
}

// Claims the idle worker that was chosen, choosing again while other wakers get there first.
template <View V, class Claim>
Placement secure(const Policy& policy, const V& view, const Wakeup& wakeup, Placement placement,
                 Claim claim) noexcept {
  for (unsigned attempt = 1;; ++attempt) {
    if (!takes_idle_worker(placement.reason) || placement.worker == wakeup.here) return placement;
    if (claim(placement.worker)) {
      placement.patience = tuning::wake_grace + patience_of(policy, wakeup.record);
      return placement;
    }
    if (attempt == tuning::claim_attempts) return {wakeup.record.last, Reason::queued};
    placement = place_without_handoff(policy, view, wakeup);
  }
}

// Whether a fiber placed for this reason must let the worker's reservation run out first.
constexpr bool waits_out_window(const Policy& policy, Reason reason) noexcept {
  return policy.reservation == Policy::Reservation::strict && reason == Reason::queued;
}

}  // namespace hearth::detail::policy
