// What one worker may take from another, and when.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <hearth/policy.hpp>

#include "policy/record.hpp"
#include "policy/search.hpp"
#include "policy/view.hpp"

namespace hearth::detail::policy {

// Why a worker may take a fiber from its queue out of turn.
enum class Mark : std::uint8_t { serves_event, is_warm };

inline constexpr unsigned mark_count = index(Mark::is_warm) + 1;

// What a thief needs to know of a waiting fiber. It fits one word, so that it can be published
// beside the fiber and read without touching it.
class Terms {
 public:
  Terms() = default;
  Terms(Duration patience, Load load, LlcId preferred, bool serves_event = false,
        bool is_warm = false) noexcept
      : patience_{(static_cast<std::uint32_t>(to_span(patience).count()) << mark_count) |
                  (serves_event ? bit_of(Mark::serves_event) : 0) |
                  (is_warm ? bit_of(Mark::is_warm) : 0)},
        load_{static_cast<std::uint16_t>(load)},
        preferred_{preferred} {}

  [[nodiscard]] Duration patience() const noexcept { return Duration{patience_ >> mark_count}; }
  [[nodiscard]] bool has(Mark mark) const noexcept { return (patience_ & bit_of(mark)) != 0; }
  [[nodiscard]] Load load() const noexcept { return load_; }
  [[nodiscard]] LlcId preferred() const noexcept { return preferred_; }

 private:
  static constexpr std::uint32_t bit_of(Mark mark) noexcept { return 1U << index(mark); }

  std::uint32_t patience_ = 0;  // in nanoseconds, above a bit for each Mark
  std::uint16_t load_ = 0;
  LlcId preferred_ = no_llc;
};

struct Offer {
  Instant due;
  Terms terms;
};

constexpr bool steals(const Policy& policy) noexcept {
  return policy.steal && policy.placement != Policy::Placement::fixed;
}

constexpr bool calls_spares(const Policy& policy) noexcept {
  return steals(policy) && has(policy, Rule::spares);
}

// A worker that shares its CPU is idle only in name, and its victims may be about to get their own
// CPUs back. It sees everything this much later.
constexpr Duration theft_delay(bool shares_cpu) noexcept {
  return shares_cpu ? tuning::tick : Duration::zero();
}

// Nor does it then sweep as often. Setting the alarm costs it a tenth of its time otherwise.
constexpr Duration watch_period(bool shares_cpu) noexcept {
  return std::max(tuning::watch_period, theft_delay(shares_cpu));
}

// One thief's dealings with one victim. It is the comparison of wakeup.hpp, made later.
template <View V>
class Theft {
 public:
  Theft(const Policy& policy, const V& view, WorkerId thief, WorkerId victim) noexcept
      : policy_{policy}, view_{view}, thief_{thief}, victim_{victim} {}

  // When a queued fiber has waited for as long as the move would cost it. A sibling shares the
  // cache, but still leaves the victim time to get to what it was handed.
  [[nodiscard]] Instant patience_ends(const Offer& offer) const noexcept {
    const Duration patience = offer.terms.patience();
    if (leads_to_group(offer, victim_, thief_)) return offer.due;
    return offer.due + std::max(std::min(patience, tuning::least_patience),
                                scale_by(view_.topology().distance(thief_, victim_), patience));
  }

  // The same for the fiber that the victim would run next.
  [[nodiscard]] Instant handoff_stealable_at(const Offer& offer) const noexcept {
    return std::max(patience_ends(offer), offer.due + tuning::least_patience);
  }

  // The same for its next timer, behind which later ones are hidden.
  [[nodiscard]] Instant timer_stealable_at(const Offer& offer) const noexcept {
    if (offer.due - view_.now() >= tuning::watch_period) return never;
    return std::min(patience_ends(offer), offer.due + tuning::time_slice);
  }

  // Whether the move evens a lasting imbalance. That is no reason to leave a group's LLC.
  [[nodiscard]] bool evens(const Offer& offer) const noexcept {
    return policy_.balance && !stays_packed(policy_, view_, victim_) &&
           !leads_to_group(offer, thief_, victim_) &&
           is_imbalance(view_, victim_, thief_, offer.terms.load());
  }

  // The worker that should do the taking. A reserved thief defers to an unreserved idle worker, and
  // under `strict` takes nothing.
  [[nodiscard]] WorkerId rightful_thief() const noexcept {
    if (policy_.reservation == Policy::Reservation::off || !is_reserved(view_, thief_))
      return thief_;
    const WorkerId other = another_thief();
    return other != no_worker || policy_.reservation == Policy::Reservation::strict ? other
                                                                                    : thief_;
  }

  // The same, for a thief that has found work already.
  [[nodiscard]] WorkerId another_thief() const noexcept {
    const WorkerId other = Search{policy_, view_, victim_}.anywhere();
    return other == victim_ || other == thief_ ? no_worker : other;
  }

 private:
  // Whether its group prefers the LLC of `to`, and `from` is under another.
  [[nodiscard]] bool leads_to_group(const Offer& offer, WorkerId from, WorkerId to) const noexcept {
    const LlcId preferred = offer.terms.preferred();
    return preferred == view_.topology().seat(to).llc &&
           preferred != view_.topology().seat(from).llc;
  }

  const Policy& policy_;
  const V& view_;
  WorkerId thief_;
  WorkerId victim_;
};

// How many of a victim's queued fibers one theft may take: half, within reason.
constexpr std::size_t theft_size(std::size_t queued) noexcept {
  return std::clamp<std::size_t>(queued / 2, 1, tuning::batch);
}

// Calls `visit` with a bounded number of busy workers, nearest first, until it returns true.
// Successive rounds cover the rest of the thief's shard. With `far`, they try the others in turn.
template <View V, class Visit>
bool visit_victims(const V& view, WorkerId thief, unsigned round, bool far, Visit visit) {
  const Topology& topology = view.topology();
  const Seat& seat = topology.seat(thief);
  const auto visit_some = [&](const Shard& shard, Mask victims, unsigned turn) {
    const auto size = static_cast<unsigned>(std::popcount(shard.all));
    unsigned position = (seat.position + (turn * tuning::look_size)) % size;
    for (unsigned left = tuning::look_size; victims != 0 && left > 0; --left) {
      position = first_from(victims, position);
      victims &= ~bit(position);
      if (visit(shard.worker_at(position))) return true;
    }
    return false;
  };
  const Shard& own = topology.shard(seat.shard);
  const Mask busy = own.all & ~view.idle(seat.shard) & ~seat.self;
  const Mask near = seat.cluster == own.all ? seat.core : seat.cluster;
  if (visit_some(own, busy & seat.core, 0) || visit_some(own, busy & near & ~seat.core, round) ||
      visit_some(own, busy & ~near, round)) {
    return true;
  }
  const unsigned others = topology.worker_shards() - 1;
  if (others == 0 || !far) return false;
  const unsigned turn = shuffle(round + index(thief));
  const auto other = static_cast<ShardId>((index(seat.shard) + 1 + (turn % others)) % (others + 1));
  return visit_some(topology.shard(other), topology.shard(other).all & ~view.idle(other),
                    turn / others);
}

// The worker that a busy one compares loads with in its `round`th balance: mostly one in its own
// LLC.
inline WorkerId balance_partner(const Topology& topology, WorkerId self, unsigned round) noexcept {
  Range range = topology.llc(topology.seat(self).llc).workers;
  const bool far = range.size() == 1 || (round + 1) % tuning::probes == 0;
  if (far) range = {0, topology.workers()};
  if (range.size() == 1) return no_worker;
  const unsigned step = 1 + (shuffle(round + (index(self) * 7919U)) % (range.size() - 1));
  return static_cast<WorkerId>(range.begin + ((index(self) - range.begin + step) % range.size()));
}

}  // namespace hearth::detail::policy
