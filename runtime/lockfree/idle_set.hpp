// Which workers are idle and which are reserved: one line for each shard, and a summary.
//
// The set steers placement and nothing else. No wakeup depends on it being current, so a stale bit
// costs at worst a wait that stealing then bounds.
#pragma once

#include <atomic>
#include <hearth/detail/atomic.hpp>
#include <vector>

#include "os/cpu.hpp"
#include "topology/topology.hpp"

namespace hearth::detail {

class IdleSet {
 public:
  explicit IdleSet(unsigned shards) : shards_(shards), summary_((shards / mask_bits) + 1) {}

  [[nodiscard]] Mask idle(ShardId shard) const noexcept {
    return shards_[index(shard)].idle.load(std::memory_order_relaxed);
  }

  [[nodiscard]] Mask reserved(ShardId shard) const noexcept {
    return shards_[index(shard)].reserved.load(std::memory_order_relaxed);
  }

  [[nodiscard]] Mask expectant(ShardId shard) const noexcept {
    return shards_[index(shard)].expectant.load(std::memory_order_relaxed);
  }

  [[nodiscard]] Mask shards_with_idle(unsigned word) const noexcept {
    return summary_[word].shards.load(std::memory_order_relaxed);
  }

  void add(const Seat& seat) noexcept {
    if ((idle(seat.shard) & seat.self) != 0) return;
    shards_[index(seat.shard)].idle.fetch_or(seat.self);
    list(seat.shard);
  }

  // True for only one of the callers that race for an idle worker.
  bool claim(const Seat& seat) noexcept {
    return (idle(seat.shard) & seat.self) != 0 &&
           (shards_[index(seat.shard)].idle.fetch_and(~seat.self) & seat.self) != 0;
  }

  // Only a seat's own worker calls these.
  void set_reserved(const Seat& seat, bool on) noexcept {
    set(shards_[index(seat.shard)].reserved, seat, on);
  }
  void set_expectant(const Seat& seat, bool on) noexcept {
    set(shards_[index(seat.shard)].expectant, seat, on);
  }

  // The summary is shared by the whole machine, so a shard leaves it only when a distant search has
  // found it empty, not each time that it empties. Pairs with add(): one of the two sees the other.
  void unlist(ShardId shard) noexcept {
    if ((summary_of(shard).load() & summary_bit(shard)) == 0) return;
    summary_of(shard).fetch_and(~summary_bit(shard));
    if (shards_[index(shard)].idle.load() != 0) list(shard);
  }

 private:
  struct alignas(os::cache_span) Words {
    Atomic<Mask> idle{0};
    Atomic<Mask> reserved{0};
    Atomic<Mask> expectant{0};
  };
  struct alignas(os::cache_span) Summary {
    Atomic<Mask> shards{0};
  };

  static void set(Atomic<Mask>& word, const Seat& seat, bool on) noexcept {
    if (((word.load(std::memory_order_relaxed) & seat.self) != 0) == on) return;
    word.fetch_xor(seat.self, std::memory_order_relaxed);
  }

  static Mask summary_bit(ShardId shard) noexcept { return bit(index(shard) % mask_bits); }
  Atomic<Mask>& summary_of(ShardId shard) noexcept {
    return summary_[index(shard) / mask_bits].shards;
  }

  void list(ShardId shard) noexcept {
    if ((summary_of(shard).load() & summary_bit(shard)) == 0) {
      summary_of(shard).fetch_or(summary_bit(shard));
    }
  }

  std::vector<Words> shards_;
  std::vector<Summary> summary_;
};

}  // namespace hearth::detail
