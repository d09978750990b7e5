// What one worker may take from another, and when.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <hearth/policy.hpp>
#include <optional>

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
  Terms(Duration patience, Burden burden, LlcId preferred, bool serves_event = false,
        bool is_warm = false) noexcept
      : patience_{(static_cast<std::uint32_t>(to_span(patience).count()) << mark_count) |
                  (serves_event ? bit_of(Mark::serves_event) : 0) |
                  (is_warm ? bit_of(Mark::is_warm) : 0)},
        burden_{burden},
        preferred_{preferred} {}

  [[nodiscard]] Duration patience() const noexcept { return Duration{patience_ >> mark_count}; }
  [[nodiscard]] bool has(Mark mark) const noexcept { return (patience_ & bit_of(mark)) != 0; }
  [[nodiscard]] Burden burden() const noexcept { return burden_; }
  [[nodiscard]] LlcId preferred() const noexcept { return preferred_; }

 private:
  static constexpr std::uint32_t bit_of(Mark mark) noexcept { return 1U << index(mark); }

  std::uint32_t patience_ = 0;  // in nanoseconds, above a bit for each Mark
  Burden burden_;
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
  return shares_cpu ? tuning::shared_theft_delay : Duration::zero();
}

// Nor does it then sweep as often. Setting the alarm costs it a tenth of its time otherwise.
constexpr Duration watch_period(bool shares_cpu) noexcept {
  return std::max(tuning::watch_period, theft_delay(shares_cpu));
}

// One thief's dealings with one victim, at one moment.
template <View V>
class Theft {
 public:
  Theft(const Policy& policy, const V& view, WorkerId thief, WorkerId victim, Instant now) noexcept
      : policy_{policy},
        view_{view},
        thief_{thief},
        victim_{victim},
        distance_{view.topology().distance(thief, victim)},
        is_reserved_{policy.reservation != Policy::Reservation::off &&
                     has(policy, Rule::thief_defers) && is_reserved(view, thief)},
        now_{now} {}

  // When a queued fiber's patience runs out: towards the rightful thief, who may be asleep and rely
  // on this one to notice.
  [[nodiscard]] Instant patience_ends(const Offer& offer) const noexcept {
    const Duration patience = offer.terms.patience();
    if (patience == Duration::zero() || leads_home(offer)) return offer.due;
    const WorkerId other = deputy();
    // A reserved thief would make its own fiber wait, or move in turn.
    if (other == no_worker && is_reserved_) {
      return offer.due + (tuning::reserved_thief_delay *
                          scale_by(std::max(distance_, Distance::llc), patience));
    }
    const Distance distance =
        other == no_worker ? distance_ : view_.topology().distance(other, victim_);
    // A sibling shares the cache, but still leaves the victim time to get to what it was handed.
    return offer.due +
           std::max(std::min(patience, tuning::handoff_patience), scale_by(distance, patience));
  }

  // Whether the move evens a lasting imbalance. That is no reason to leave a group's LLC.
  [[nodiscard]] bool evens(const Offer& offer) const noexcept {
    if (!policy_.balance || stays_packed(policy_, view_, victim_, now_)) return false;
    if (offer.terms.preferred() == llc_of(victim_) && llc_of(thief_) != llc_of(victim_))
      return false;
    const Duration tolerance =
        distance_ <= Distance::llc ? offer.terms.burden().tolerance() : Duration::max();
    return is_imbalance(view_, victim_, thief_, offer.terms.burden().load(), tolerance, now_);
  }

  // The same for the fiber that the victim would run next.
  [[nodiscard]] Instant handoff_ripens(const Offer& offer) const noexcept {
    return std::max(patience_ends(offer), offer.due + tuning::handoff_patience);
  }

  // When to fire the victim's next timer for it: as it falls due, unless its wakeup would only send
  // the fiber back to wait there. Later timers are hidden behind this one, which limits that delay.
  // One that the victim should be free in time for is `never`, so that no thief stays awake for it.
  [[nodiscard]] Instant timer_ripens(const Offer& offer) const noexcept {
    if (offer.due - now_ >= tuning::watch_period) return never;
    const Duration wait = now_ + view_.backlog(victim_, now_) - std::max(now_, offer.due);
    if (wait < Duration::zero()) return never;
    const Instant impatient = patience_ends(offer);
    if (wait >= impatient - offer.due || evens(offer)) return offer.due;
    return std::min(impatient, offer.due + tuning::hidden_timer_delay);
  }

  // The worker that should do the taking. A reserved thief defers to an unreserved idle worker, and
  // under `strict` takes nothing. A thief from another LLC defers to a nearer one.
  [[nodiscard]] WorkerId rightful_thief() const noexcept {
    if (const WorkerId other = deputy(); other != no_worker) return other;
    return is_reserved_ && policy_.reservation == Policy::Reservation::strict ? no_worker : thief_;
  }

  // The same, for a thief that has found work already.
  [[nodiscard]] WorkerId another_thief() const noexcept {
    const WorkerId other = Search{policy_, view_, victim_}.anywhere();
    return other == victim_ || other == thief_ ? no_worker : other;
  }

 private:
  [[nodiscard]] WorkerId deputy() const noexcept {
    if (!is_reserved_ && distance_ <= Distance::llc) return no_worker;
    if (deputy_) return *deputy_;
    const WorkerId other = another_thief();
    const bool better = other != no_worker &&
                        (is_reserved_ || view_.topology().distance(other, victim_) < distance_);
    return deputy_.emplace(better ? other : no_worker);
  }

  [[nodiscard]] LlcId llc_of(WorkerId worker) const noexcept {
    return view_.topology().seat(worker).llc;
  }

  [[nodiscard]] bool leads_home(const Offer& offer) const noexcept {
    return offer.terms.preferred() == llc_of(thief_) && llc_of(victim_) != llc_of(thief_);
  }

  const Policy& policy_;
  const V& view_;
  WorkerId thief_;
  WorkerId victim_;
  Distance distance_;
  bool is_reserved_;
  Instant now_;
  mutable std::optional<WorkerId> deputy_;  // sought only once there is something to take
};

// How many of a victim's queued fibers one theft may take: half, within reason.
constexpr std::size_t theft_size(std::size_t queued) noexcept {
  return std::clamp<std::size_t>(queued / 2, 1, tuning::largest_theft);
}

constexpr unsigned shuffle(unsigned number) noexcept { return (number * 2'654'435'761U) >> 8U; }

// Calls `visit` with a bounded number of busy workers, nearest first, until it returns true.
// Successive rounds cover the rest of the thief's shard. With `far`, they try the others in turn.
template <View V, class Visit>
bool visit_victims(const V& view, WorkerId thief, unsigned round, bool far, Visit visit) {
  const Topology& topology = view.topology();
  const Seat& seat = topology.seat(thief);
  const auto visit_some = [&](const Shard& shard, Mask victims, unsigned turn) {
    const auto size = static_cast<unsigned>(std::popcount(shard.all));
    unsigned position = (seat.position + (turn * tuning::victims_per_look)) % size;
    for (unsigned left = tuning::victims_per_look; victims != 0 && left > 0; --left) {
      position = first_from(victims, position);
      victims &= ~bit(position);
      if (visit(shard.worker_at(position))) return true;
    }
    return false;
  };
  const Shard& home = topology.shard(seat.shard);
  const Mask busy = home.all & ~view.idle(seat.shard) & ~seat.self;
  const Mask near = seat.cluster == home.all ? seat.core : seat.cluster;
  if (visit_some(home, busy & seat.core, 0) || visit_some(home, busy & near & ~seat.core, round) ||
      visit_some(home, busy & ~near, round)) {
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
  const bool far = range.size() == 1 || (round + 1) % tuning::far_balance_every == 0;
  if (far) range = {0, topology.workers()};
  if (range.size() == 1) return no_worker;
  const unsigned step = 1 + (shuffle(round + (index(self) * 7919U)) % (range.size() - 1));
  return static_cast<WorkerId>(range.begin + ((index(self) - range.begin + step) % range.size()));
}

}  // namespace hearth::detail::policy
