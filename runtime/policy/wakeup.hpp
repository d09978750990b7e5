// Where a woken fiber goes.
//
// A fiber that runs on its last worker finds its data in that core's cache; one that runs anywhere
// else pays to refill it. Taking any idle worker looks free, but that worker's own fiber is often
// about to wake, finds it taken, and moves too: one move starts a chain. So a few workers are
// compared by cost.hpp, which breaks the chain from both ends. It counts the harm to a fiber for
// which a worker is *reserved*, and lets a fiber *wait* for its busy worker if a move costs more.
//
// Nothing here acts: the caller supplies the view, and carries out the answer.
#pragma once

#include <algorithm>
#include <cstdint>
#include <hearth/policy.hpp>

#include "policy/cost.hpp"
#include "policy/search.hpp"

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

// The patience of a fiber that finds no worker free.
inline Duration patience_of(const Policy& policy, const FiberRecord& record) noexcept {
  return policy.wait_warm ? record.patience() : Duration::zero();
}

// The commonest handoff, which needs no view: a wakee that last ran on the waker's worker, and
// whose runs are too short to keep the waker from anything.
inline bool is_plain_handoff(const Policy& policy, WorkerId here, const FiberRecord& waker,
                             const FiberRecord& wakee) noexcept {
  return policy.handoff && wakee.last == here && waker.run_after_wake() <= tuning::about_to_block &&
         wakee.run() <= tuning::wake_spinning;
}

// One wakeup's choice of a worker.
template <View V>
class Choice {
 public:
  Choice(const Policy& policy, const V& view, const Wakeup& wakeup) noexcept
      : policy_{policy},
        view_{view},
        wakeup_{wakeup},
        last_{wakeup.record.last},
        costs_{policy, view, wakeup, wakeup.record.run()},
        best_{last_, Reason::queued, patience_of(policy, wakeup.record)} {}

  Placement make(bool may_hand_off) noexcept {
    if (may_hand_off && wakeup_.waker && weigh_handoff(*wakeup_.waker)) return best_;
    if (wakeup_.pinned || policy_.placement == Policy::Placement::fixed)
      return {last_, Reason::pinned};
    if (const WorkerId inside = in_groups_llc(); inside != no_worker)
      return {inside, Reason::group};
    if (policy_.placement == Policy::Placement::any) return any_idle();

    Search search{policy_, view_, last_, wakeup_.here};
    const bool is_idle = search.origin_is_idle();
    if (is_idle && !is_barred_from(last_)) {
      if (const WorkerId first = packing_place(); first != no_worker)
        return {.worker = first, .reason = Reason::searched, .packs = true};
      weigh({last_, Reason::last_worker});
    }
    if (best_.reason != Reason::last_worker || costs_.harm(last_) != Duration::zero())
      weigh(nearest(search));
    weigh_faster_cores(search);
    if (policy_.pack && !is_strict()) weigh_spinning();
    const bool is_next_there = best_.reason == Reason::handoff && last_ == wakeup_.here;
    if (!is_idle && policy_.wait_warm && !is_next_there) weigh_waiting();
    return best_;
  }

 private:
  [[nodiscard]] bool is_strict() const noexcept {
    return policy_.reservation == Policy::Reservation::strict;
  }

  [[nodiscard]] bool is_barred_from(WorkerId worker) const noexcept {
    return is_strict() && costs_.overstays(worker);
  }

  void weigh(const Placement& idle) noexcept {
    if (idle.worker != no_worker) weigh(idle, costs_.if_idle(idle.worker));
  }

  void weigh(const Placement& placement, Duration cost) noexcept {
    if (cost >= cost_) return;
    best_ = placement;
    cost_ = cost;
  }

  // The waker's worker is a candidate if the waker is about to block, and if the move costs less
  // than the wake that it saves. Returns whether it harms nobody, for then none is cheaper.
  bool weigh_handoff(const Waker& waker) noexcept {
    if (waker.record != nullptr && waker.record->run_after_wake() > tuning::about_to_block)
      return false;
    const bool stays = last_ == wakeup_.here;
    const Duration move = costs_.moving(wakeup_.here) - waker.bond;
    if (!stays && (wakeup_.pinned || move >= wake_cost(view_, last_))) return false;
    const Duration harm = wakeup_.pinned ? Duration::zero() : costs_.harm_to(waker);
    weigh({wakeup_.here, Reason::handoff, stays ? best_.patience : Duration::zero()},
          move + harm + costs_.slowdown(wakeup_.here));
    return harm == Duration::zero();
  }

  // A reserved worker counts only if no other under the same LLC is idle.
  Placement nearest(Search<V>& search) const noexcept {
    if (const WorkerId sibling = policy_.siblings ? search.sibling() : no_worker;
        sibling != no_worker) {
      return {sibling, Reason::sibling};
    }
    for (const auto level : {&Search<V>::in_llc, &Search<V>::beyond_llc}) {
      if (const WorkerId idle = (search.*level)(); idle != no_worker)
        return {idle, Reason::searched};
      if (policy_.reservation == Policy::Reservation::soft && search.remembered() != no_worker)
        return {search.remembered(), Reason::took_reserved};
    }
    return {no_worker, Reason::queued};
  }

  void weigh_faster_cores(Search<V>& search) noexcept {
    if (!takes_idle_worker(best_.reason) || costs_.slowdown(best_.worker) == Duration::zero())
      return;
    if (policy_.whole_cores) weigh({search.whole_core_in_llc(), Reason::better_core});
    if (policy_.fast_cores) weigh({search.fast_core_in_llc(), Reason::better_core});
  }

  // Waking a parked worker costs the waker a system call, and a fiber that serves many may do
  // little else. Always the first that spins is tried, so that the others may park.
  void weigh_spinning() noexcept {
    if (best_.reason != Reason::last_worker || costs_.waking(last_) <= tuning::wake_spinning)
      return;
    const ShardId shard = view_.topology().seat(last_).shard;
    const Mask spinning = view_.idle(shard) & ~view_.parked(shard);
    if (spinning == 0) return;
    const WorkerId first = view_.topology().shard(shard).worker_at(first_from(spinning, 0));
    weigh({.worker = first,
           .reason = is_reserved(view_, first) ? Reason::took_reserved : Reason::searched,
           .packs = true});
  }

  // A fiber that waits is as patient as its best alternative is dear. A thief scales that by its
  // own distance. Waits that add up to a lasting imbalance are worth any move.
  void weigh_waiting() noexcept {
    const Duration patience = wakeup_.record.patience();
    if (best_.reason == Reason::queued) {
      if (view_.backlog(last_, wakeup_.now) < patience) best_.reason = Reason::waited;
      return;
    }
    const Duration wait = costs_.of_waiting();
    if (wait >= cost_ || evens_load_of(best_.worker)) return;
    const Duration besides_move = cost_ - costs_.moving(best_.worker) - costs_.slowdown(last_);
    weigh({last_, Reason::waited, patience + std::max(besides_move, Duration::zero())}, wait);
  }

  [[nodiscard]] bool evens_load_of(WorkerId idle) const noexcept {
    const bool is_near = view_.topology().distance(last_, idle) <= Distance::llc;
    return policy_.balance &&
           !(packs(policy_, wakeup_) && stays_packed(policy_, view_, last_, wakeup_.now)) &&
           is_imbalance(view_, last_, idle, wakeup_.record.load(),
                        is_near ? wakeup_.record.burden().tolerance() : Duration::max(),
                        wakeup_.now);
  }

  // A fiber with little to lose leaves a worker that its own timer or I/O has woken, for the first
  // that is idle and has room for both loads. Waiting counts as load, so delay ends this.
  [[nodiscard]] WorkerId packing_place() const noexcept {
    if (!packs(policy_, wakeup_) || wakeup_.record.move_cost() > tuning::wake_parked)
      return no_worker;
    const Topology& topology = view_.topology();
    const Seat& seat = topology.seat(last_);
    const Mask before = view_.idle(seat.shard) & (seat.self - 1);
    if (before == 0) return no_worker;
    const WorkerId first = topology.shard(seat.shard).worker_at(first_from(before, 0));
    if (is_reserved(view_, first) && view_.is_still_reserved(first)) return no_worker;
    const bool fits =
        view_.load(first, wakeup_.now) + view_.load(last_, wakeup_.now) < tuning::packed_load;
    return fits && (topology.is_fast(first) || !topology.is_fast(last_)) ? first : no_worker;
  }

  // For a group's fiber outside the group's LLC, an idle worker inside.
  [[nodiscard]] WorkerId in_groups_llc() const noexcept {
    const Topology& topology = view_.topology();
    if (wakeup_.gather_in == no_llc || topology.seat(last_).llc == wakeup_.gather_in)
      return no_worker;
    const Range workers = topology.llc(wakeup_.gather_in).workers;
    const unsigned origin = workers.begin + (index(last_) % workers.size());
    return Search{policy_, view_, static_cast<WorkerId>(origin)}.in_llc();
  }

  // The `any` placement: no memory, and no topology beyond what bounds the search.
  [[nodiscard]] Placement any_idle() const noexcept {
    const WorkerId here = wakeup_.here;
    if (here != no_worker && is_idle(view_, here) && !is_barred_from(here))
      return {here, Reason::searched};
    const auto shuffled =
        static_cast<std::uint64_t>(wakeup_.now.time_since_epoch().count()) * 0x9E37'79B9'7F4A'7C15U;
    const auto origin = static_cast<WorkerId>((shuffled >> 32U) % view_.topology().workers());
    Search search{policy_, view_, origin};
    if (const WorkerId idle = search.anywhere(); idle != no_worker) return {idle, Reason::searched};
    if (policy_.reservation == Policy::Reservation::soft && search.remembered() != no_worker)
      return {search.remembered(), Reason::took_reserved};
    return {here != no_worker ? here : origin, Reason::queued};
  }

  const Policy& policy_;
  const V& view_;
  const Wakeup& wakeup_;
  WorkerId last_;
  Costs<V> costs_;
  Placement best_;
  Duration cost_ = Duration::max();
};

// Short runs never repay a move one by one, and would share a core beside idle ones for ever. So
// once in a balance period, a fiber weighs a better core by all its work in such a period.
template <View V>
WorkerId upgrade(const Policy& policy, const V& view, const Wakeup& wakeup) noexcept {
  if (!policy.balance || wakeup.pinned || policy.placement != Policy::Placement::nearest)
    return no_worker;
  const WorkerId last = wakeup.record.last;
  const Costs costs{policy, view, wakeup,
                    tuning::balance_period * wakeup.record.load() / full_load};
  const Duration staying = costs.slowdown(last);
  if (staying == Duration::zero()) return no_worker;
  Search search{policy, view, last};
  const WorkerId whole =
      wakeup.gather_in == no_llc ? search.whole_core_anywhere() : search.whole_core_in_llc();
  for (const WorkerId core : {whole, search.fast_core_in_llc()}) {
    if (core != no_worker && costs.if_idle(core) < staying &&
        view.idle_for(core, wakeup.now) >= tuning::load_period) {
      return core;
    }
  }
  return no_worker;
}

template <View V>
Placement place(const Policy& policy, const V& view, const Wakeup& wakeup) noexcept {
  if (wakeup.balance_is_due) [[unlikely]] {
    const WorkerId core = upgrade(policy, view, wakeup);
    if (core != no_worker) return {core, Reason::better_core};
  }
  return Choice{policy, view, wakeup}.make(policy.handoff);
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
    placement = Choice{policy, view, wakeup}.make(false);
  }
}

// Whether a fiber placed for this reason must let the worker's reservation run out first.
constexpr bool waits_out_window(const Policy& policy, Reason reason) noexcept {
  return policy.reservation == Policy::Reservation::strict && reason == Reason::queued;
}

}  // namespace hearth::detail::policy
