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

inline bool is_about_to_block(const FiberRecord& waker) noexcept {
  return waker.run_after_wake() <= tuning::about_to_block;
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
    if (wakeup_.pinned || policy_.placement == Policy::Placement::fixed)
      return {last_, may_hand_off && last_ == wakeup_.here ? Reason::handoff : Reason::pinned};
    if (may_hand_off && weigh_handoff()) return best_;
    if (const WorkerId inside = in_groups_llc(); inside != no_worker)
      return {inside, Reason::group};
    if (policy_.placement == Policy::Placement::any) return any_idle();

    Search search{policy_, view_, last_, wakeup_.here};
    const bool is_idle = search.origin_is_idle();
    if (is_idle && !is_barred_from(last_)) weigh({last_, Reason::last_worker});
    if (best_.reason != Reason::last_worker || costs_.harm(last_) != Duration::zero())
      weigh(nearest(search));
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
    const Duration cost = idle.worker != no_worker ? costs_.if_idle(idle.worker) : cost_;
    if (cost >= cost_) return;
    best_ = idle;
    cost_ = cost;
  }

  // The waker's worker is a candidate if the move costs less than the wake that it saves. Returns
  // whether it harms nobody, for then none is cheaper.
  bool weigh_handoff() noexcept {
    const bool stays = last_ == wakeup_.here;
    const Duration move = costs_.moving(wakeup_.here);
    if (!stays && move >= costs_.waking(last_)) return false;
    const Duration harm = costs_.harm_to_waker();
    best_ = {wakeup_.here, Reason::handoff, stays ? best_.patience : Duration::zero()};
    cost_ = move + harm + costs_.slowdown(wakeup_.here);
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

  // Waking a parked worker costs the waker a system call, and a fiber that serves many may do
  // little else. Always the first that spins is tried, so that the others may park.
  void weigh_spinning() noexcept {
    if (best_.reason != Reason::last_worker || last_ == wakeup_.here || !view_.is_parked(last_))
      return;
    const ShardId shard = view_.topology().seat(last_).shard;
    const Mask spinning = view_.idle(shard) & ~view_.parked(shard);
    if (spinning == 0) return;
    const WorkerId first = view_.topology().shard(shard).worker_at(first_from(spinning, 0));
    weigh({.worker = first,
           .reason = is_reserved(view_, first) ? Reason::took_reserved : Reason::searched,
           .packs = true});
  }

  // Waits that add up to a lasting imbalance are worth any move.
  void weigh_waiting() noexcept {
    const Duration patience = wakeup_.record.patience();
    if (best_.reason == Reason::queued) {
      if (view_.backlog(last_) < patience) best_.reason = Reason::waited;
    } else if (costs_.of_waiting() < cost_ && !evens_load_of(best_.worker)) {
      best_ = {last_, Reason::waited, patience};
    }
  }

  [[nodiscard]] bool evens_load_of(WorkerId idle) const noexcept {
    return policy_.balance && !(packs(policy_, wakeup_) && stays_packed(policy_, view_, last_)) &&
           is_imbalance(view_, last_, idle, wakeup_.record.load());
  }

  // For a group's fiber outside the group's LLC, an idle worker inside.
  [[nodiscard]] WorkerId in_groups_llc() const noexcept {
    const Topology& topology = view_.topology();
    if (wakeup_.gather_in == no_llc || topology.seat(last_).llc == wakeup_.gather_in)
      return no_worker;
    return idle_in_llc(policy_, view_, wakeup_.gather_in, last_);
  }

  // The `any` placement: no memory, and no topology beyond what bounds the search.
  [[nodiscard]] Placement any_idle() const noexcept {
    const WorkerId here = wakeup_.here;
    if (here != no_worker && is_idle(view_, here) && !is_barred_from(here))
      return {here, Reason::searched};
    const auto seed = static_cast<unsigned>(view_.now().time_since_epoch().count());
    const auto origin = static_cast<WorkerId>(shuffle(seed) % view_.topology().workers());
    const WorkerId idle = nearest_idle(policy_, view_, origin);
    const bool is_taken = idle != no_worker && is_reserved(view_, idle);
    if (idle == no_worker || (is_taken && is_strict()))
      return {here != no_worker ? here : origin, Reason::queued};
    return {idle, is_taken ? Reason::took_reserved : Reason::searched};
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
    if (core != no_worker && costs.if_idle(core) < staying && view.is_parked(core)) {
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
  return Choice{policy, view, wakeup}.make(policy.handoff && wakeup.may_hand_off);
}

// Claims the idle worker that was chosen, choosing again while other wakers get there first.
template <View V, class Claim>
Placement secure(const Policy& policy, const V& view, const Wakeup& wakeup, Placement placement,
                 Claim claim) noexcept {
  for (unsigned attempt = 1;; ++attempt) {
    if (!takes_idle_worker(placement.reason) || placement.worker == wakeup.here) return placement;
    if (claim(placement.worker)) {
      placement.patience = tuning::slowest_wake + patience_of(policy, wakeup.record);
      return placement;
    }
    if (attempt == tuning::probes) return {wakeup.record.last, Reason::queued};
    placement = Choice{policy, view, wakeup}.make(false);
  }
}

// Whether a fiber placed for this reason must let the worker's reservation run out first.
constexpr bool waits_out_window(const Policy& policy, Reason reason) noexcept {
  return policy.reservation == Policy::Reservation::strict && reason == Reason::queued;
}

}  // namespace hearth::detail::policy
