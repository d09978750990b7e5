// The search for an idle worker, outward from one seat. It reads a bounded number of bitmap words,
// whatever the size of the machine.
#pragma once

#include <algorithm>
#include <bit>
#include <hearth/policy.hpp>

#include "policy/tuning.hpp"
#include "policy/view.hpp"
#include "topology/topology.hpp"

namespace hearth::detail::policy {

// The first member of `set` at or after `position`, wrapping round. Searches from different seats
// then fan out instead of racing for one worker.
constexpr unsigned first_from(Mask set, unsigned position) noexcept {
  const int offset = std::countr_zero(std::rotr(set, static_cast<int>(position)));
  return (position + static_cast<unsigned>(offset)) % mask_bits;
}

constexpr unsigned shuffle(unsigned number) noexcept { return (number * 2'654'435'761U) >> 8U; }

template <View V>
class Search {
 public:
  // Among equally good workers, `awake` wins: the one deciding, which needs no wake.
  Search(const Policy& policy, const V& view, WorkerId origin, WorkerId awake = no_worker) noexcept
      : policy_{policy},
        view_{view},
        topology_{view.topology()},
        origin_{topology_.seat(origin)},
        nearby_{read(origin_.shard)},
        awake_{awake} {}

  // The first worker that was passed over because it is reserved.
  [[nodiscard]] WorkerId remembered() const noexcept { return remembered_; }

  [[nodiscard]] bool origin_is_idle() const noexcept { return (nearby_.idle & origin_.self) != 0; }

  WorkerId sibling() noexcept { return choose(nearby_, origin_.core & ~origin_.self, false); }

  WorkerId whole_core_in_llc() noexcept {
    const WorkerId near = choose(nearby_, origin_.cluster, true);
    return near != no_worker ? near : among(own_shard().llc_shards, true);
  }

  WorkerId whole_core_anywhere() noexcept {
    const WorkerId near = whole_core_in_llc();
    return near != no_worker ? near : search_beyond_llc(true);
  }

  WorkerId fast_core_in_llc() noexcept { return choose(nearby_, own_shard().fast, true); }

  WorkerId in_llc() noexcept {
    const bool cluster_is_a_level =
        origin_.cluster != origin_.core && origin_.cluster != own_shard().all;
    if (cluster_is_a_level) {
      const WorkerId near =
          whole_core_first([&](bool whole) { return choose(nearby_, origin_.cluster, whole); });
      if (near != no_worker) return near;
    }
    return whole_core_first([&](bool whole) { return among(own_shard().llc_shards, whole); });
  }

  WorkerId beyond_llc() noexcept { return search_beyond_llc(false); }

  WorkerId anywhere() noexcept {
    const WorkerId near = in_llc();
    return near != no_worker ? near : beyond_llc();
  }

 private:
  struct Vacancies {
    ShardId shard;
    Mask idle;
    Mask free;  // idle and unreserved
  };

  [[nodiscard]] const Shard& own_shard() const noexcept { return topology_.shard(origin_.shard); }

  [[nodiscard]] Vacancies read(ShardId shard) const noexcept {
    const Mask idle = view_.idle(shard);
    const bool check = idle != 0 && policy_.reservation != Policy::Reservation::off;
    return {shard, idle, check ? idle & ~view_.reserved(shard) : idle};
  }

  // Remembers the nearest reserved worker, and frees those before it whose windows are over. It
  // looks further only if that leaves none free, and only at parked ones, since others free
  // themselves.
  void pass_over(Vacancies& vacancies, Mask within) noexcept {
    for (Mask held = vacancies.idle & ~vacancies.free & within; held != 0;) {
      const unsigned position = first_from(held, origin_.position);
      const WorkerId worker = topology_.shard(vacancies.shard).worker_at(position);
      held &= ~bit(position);
      if (worker != remembered_ && !view_.is_still_reserved(worker)) {
        vacancies.free |= bit(position);
        continue;
      }
      if (remembered_ == no_worker) remembered_ = worker;
      if ((vacancies.free & within) != 0 || held == 0) return;
      held &= view_.parked(vacancies.shard);
    }
  }

  WorkerId choose(Vacancies vacancies, Mask within, bool whole) noexcept {
    if ((vacancies.idle & within) == 0) return no_worker;
    const Shard& shard = topology_.shard(vacancies.shard);
    pass_over(vacancies, within);
    // A reserved sibling is about to be busy, so its core is not wholly idle.
    Mask candidates = within & (whole ? shard.whole_cores(vacancies.free) : vacancies.free);
    if (candidates == 0) return no_worker;
    if (policy_.fast_cores && (candidates & shard.fast) != 0) candidates &= shard.fast;
    if (awake_ != no_worker) {
      const Seat& seat = topology_.seat(awake_);
      if (seat.shard == vacancies.shard && (candidates & seat.self) != 0) return awake_;
    }
    return shard.worker_at(first_from(candidates, origin_.position));
  }

  template <class Level>
  WorkerId whole_core_first(Level level) noexcept {
    if (policy_.whole_cores && own_shard().smt > 1) {
      if (const WorkerId core = level(true); core != no_worker) return core;
    }
    return level(false);
  }

  // The shards of the origin's LLC, its own first.
  WorkerId among(Range shards, bool whole) noexcept {
    WorkerId found = choose(nearby_, ~Mask{0}, whole);
    unsigned shard = index(origin_.shard);
    for (unsigned left = std::min(shards.size(), tuning::probes) - 1;
         found == no_worker && left > 0; --left) {
      if (++shard == shards.end) shard = shards.begin;
      found = choose(read(static_cast<ShardId>(shard)), ~Mask{0}, whole);
    }
    return found;
  }

  WorkerId search_beyond_llc(bool only_whole) noexcept {
    if (own_shard().llc_shards.size() == topology_.shards()) return no_worker;
    const Range node = own_shard().node_shards;
    const WorkerId near = outside(own_shard().llc_shards, node, only_whole);
    return near != no_worker ? near : outside(node, {0, topology_.shards()}, only_whole);
  }

  // The shards of `outer` that are not in `inner`, from the end of `inner` round to its start.
  WorkerId outside(Range inner, Range outer, bool only_whole) noexcept {
    WorkerId thread = no_worker;
    unsigned probes = tuning::probes;
    for (const Range part : {Range{inner.end, outer.end}, Range{outer.begin, inner.begin}}) {
      for (unsigned s = next_with_idle(part.begin, part.end); s < part.end && probes > 0;
           s = next_with_idle(s + 1, part.end), --probes) {
        const Vacancies vacancies = read(static_cast<ShardId>(s));
        const WorkerId found = choose(vacancies, ~Mask{0}, policy_.whole_cores);
        if (found != no_worker) return found;
        if (thread == no_worker && !only_whole) thread = choose(vacancies, ~Mask{0}, false);
      }
    }
    return thread;
  }

  [[nodiscard]] unsigned next_with_idle(unsigned from, unsigned end) const noexcept {
    for (unsigned word = from / mask_bits; from < end; from = ++word * mask_bits) {
      const Mask ahead = view_.shards_with_idle(word) & ~bits_below(from % mask_bits);
      if (ahead != 0) return (word * mask_bits) + static_cast<unsigned>(std::countr_zero(ahead));
    }
    return end;
  }

  const Policy& policy_;
  const V& view_;
  const Topology& topology_;
  const Seat& origin_;
  Vacancies nearby_;
  WorkerId awake_;
  WorkerId remembered_ = no_worker;
};

// The nearest idle worker, and a reserved one only if there is no other.
template <View V>
WorkerId nearest_idle(const Policy& policy, const V& view, WorkerId origin) noexcept {
  Search search{policy, view, origin};
  const WorkerId unreserved = search.anywhere();
  return unreserved != no_worker ? unreserved : search.remembered();
}

// An idle worker under that LLC. Searches with different turns begin at different workers.
template <View V>
WorkerId idle_in_llc(const Policy& policy, const V& view, LlcId llc, WorkerId turn) noexcept {
  const Range workers = view.topology().llc(llc).workers;
  const auto origin = static_cast<WorkerId>(workers.begin + (index(turn) % workers.size()));
  return Search{policy, view, origin}.in_llc();
}

}  // namespace hearth::detail::policy
