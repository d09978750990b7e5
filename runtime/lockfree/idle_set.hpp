// Which workers are idle, reserved and searching: one line for each shard, and a summary.
//
// The set steers placement and nothing else. No wakeup depends on it being current, so a stale bit
// costs at worst a wait that stealing then bounds.
#pragma once

#include <atomic>
#include <bit>
#include <vector>

#include "lockfree/shard_set.hpp"
#include "policy/tuning.hpp"
#include "topology/topology.hpp"

namespace hearth::detail {

template <class Memory = RealMemory>
class IdleSet {
 public:
  explicit IdleSet(unsigned shards) : shards_(shards), with_idle_{shards} {}

  [[nodiscard]] Mask idle(ShardId shard) const noexcept {
    return shards_[index(shard)].idle.load(std::memory_order_relaxed);
  }

  [[nodiscard]] Mask reserved(ShardId shard) const noexcept {
    return shards_[index(shard)].reserved.load(std::memory_order_relaxed);
  }

  [[nodiscard]] Mask shards_with_idle(unsigned word) const noexcept {
    return with_idle_.word(word);
  }

  void add(const Seat& seat, Instant now = {}) noexcept {
    if ((idle(seat.shard) & seat.self) != 0) return;
    shards_[index(seat.shard)].idle.fetch_or(seat.self);
    shards_[index(seat.shard)].added_at.set(now);
    with_idle_.add(seat.shard);
  }

  // True for only one of the callers that race for an idle worker.
  bool claim(const Seat& seat) noexcept {
    return (idle(seat.shard) & seat.self) != 0 &&
           (shards_[index(seat.shard)].idle.fetch_and(~seat.self) & seat.self) != 0;
  }

  // For a distant search that has found the shard empty. One that empties and fills all the time
  // stays listed, or the summary would be the busiest line of a loaded machine.
  void unlist(ShardId shard, Instant now) noexcept {
    if (now - shards_[index(shard)].added_at.get() < tuning::watch_period) return;
    with_idle_.remove_unless(shard, [&] { return shards_[index(shard)].idle.load() != 0; });
  }

  // A seat's own worker knows its bit, since to read the line before writing it would fetch it
  // twice. Another may clear it once the window has ended. If the worker has just made a new
  // reservation, that one then goes unheeded.
  void set_reserved(const Seat& seat, bool on) noexcept {
    set(shards_[index(seat.shard)].reserved, seat, on);
  }

  // Only a seat's own worker calls the rest. This fails if `most` of the shard's workers are
  // searching already.
  bool begin_search(const Seat& seat, int most) noexcept {
    auto& searching = shards_[index(seat.shard)].searching;
    for (Mask seen = searching.load(std::memory_order_relaxed); std::popcount(seen) < most;) {
      if (searching.compare_exchange_weak(seen, seen | seat.self, std::memory_order_relaxed)) {
        return true;
      }
    }
    return false;
  }

  void end_search(const Seat& seat) noexcept {
    set(shards_[index(seat.shard)].searching, seat, false);
  }

 private:
  struct alignas(os::cache_span) Line {
    Word<Mask, Memory> idle{0};
    Word<Mask, Memory> reserved{0};
    Word<Mask, Memory> searching{0};
    Hint<Instant, Memory> added_at;
  };

  static void set(Word<Mask, Memory>& word, const Seat& seat, bool on) noexcept {
    on ? word.fetch_or(seat.self, std::memory_order_relaxed)
       : word.fetch_and(~seat.self, std::memory_order_relaxed);
  }

  std::vector<Line> shards_;
  ShardSet<Memory> with_idle_;
};

}  // namespace hearth::detail
