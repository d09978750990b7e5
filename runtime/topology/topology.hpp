// Where each worker sits, as flat tables that a placement decision reads in constant time.
//
// Workers are numbered in tree order, so every core, cluster, LLC and node is a range of them. An
// LLC is cut into *shards* of at most 64 workers, each of which is one word of a bitmap.
//
// Spare threads have seats after the workers', in shards of their own. They run on any CPU, so they
// count as near the first LLC, but no search of that LLC finds them.
#pragma once

#include <bit>
#include <cstdint>
#include <ranges>
#include <span>
#include <vector>

#include "topology/ids.hpp"
#include "topology/machine.hpp"

namespace hearth::detail {

// The nearest thing that two workers share.
enum class Distance : std::uint8_t { same, core, l2, llc, node, machine };

struct Range {
  [[nodiscard]] unsigned size() const noexcept { return end - begin; }

  unsigned begin = 0;
  unsigned end = 0;
};

struct Seat {
  Mask self = 0;  // these three are within the shard
  Mask core = 0;
  Mask cluster = 0;
  ShardId shard{};
  LlcId llc{};
  std::uint16_t position = 0;  // of `self`
  std::uint16_t node = 0;
  std::uint16_t memory = 0;  // the NUMA node, numbered from 0
  HardwareThread thread;
};

struct Shard {
  [[nodiscard]] WorkerId worker_at(unsigned position) const noexcept {
    return static_cast<WorkerId>(first + position);
  }

  // The members of `idle` whose SMT siblings are all in it too.
  [[nodiscard]] Mask whole_cores(Mask idle) const noexcept {
    Mask busy = all & ~idle;
    for (unsigned step = 1; step < smt; ++step) {
      busy |= ((busy & core_links) << 1U) | ((busy >> 1U) & core_links);
    }
    return all & ~busy;
  }

  Mask all = 0;
  Mask core_links = 0;  // workers that share a core with the next one
  Mask fast = 0;        // workers on the faster cores of a hybrid CPU, or all
  unsigned first = 0;
  unsigned smt = 1;  // the most workers on one core
  LlcId llc{};
  Range llc_shards;
  Range node_shards;
};

struct Llc {
  Range workers;
  Range shards;
  bool has_smt = false;
};

class Topology {
 public:
  // One worker on each of these threads, which are in tree order.
  explicit Topology(std::span<const HardwareThread> threads, unsigned spares = 0);

  [[nodiscard]] unsigned workers() const noexcept { return workers_; }
  [[nodiscard]] unsigned seats() const noexcept { return static_cast<unsigned>(seats_.size()); }
  [[nodiscard]] unsigned worker_shards() const noexcept {  // which come before the spares'
    return index(seats_[workers_ - 1].shard) + 1;
  }
  [[nodiscard]] auto all_seats() const noexcept {
    return std::views::iota(0U, seats()) |
           std::views::transform([](unsigned w) { return static_cast<WorkerId>(w); });
  }
  [[nodiscard]] bool is_spare(WorkerId id) const noexcept { return index(id) >= workers_; }
  [[nodiscard]] unsigned shards() const noexcept { return static_cast<unsigned>(shards_.size()); }
  [[nodiscard]] unsigned llcs() const noexcept { return static_cast<unsigned>(llcs_.size()); }
  [[nodiscard]] unsigned memories() const noexcept { return memories_; }

  [[nodiscard]] const Seat& seat(WorkerId id) const noexcept { return seats_[index(id)]; }
  [[nodiscard]] const Shard& shard(ShardId id) const noexcept { return shards_[index(id)]; }
  [[nodiscard]] const Llc& llc(LlcId id) const noexcept { return llcs_[index(id)]; }

  // Puts the workers in an order that has a thread of every core before a second of any.
  [[nodiscard]] WorkerId across_cores(WorkerId turn) const noexcept {
    return across_cores_[index(turn)];
  }

  [[nodiscard]] bool is_fast(WorkerId id) const noexcept {
    return (shard(seat(id).shard).fast & seat(id).self) != 0;
  }

  [[nodiscard]] Distance distance(WorkerId a, WorkerId b) const noexcept {
    if (a == b) return Distance::same;
    const Seat& from = seat(a);
    const Seat& to = seat(b);
    if (from.llc != to.llc) return from.node == to.node ? Distance::node : Distance::machine;
    if (from.shard != to.shard) return Distance::llc;
    if ((from.core & to.self) != 0) return Distance::core;
    return from.thread.shares_l2 && (from.cluster & to.self) != 0 ? Distance::l2 : Distance::llc;
  }

 private:
  void add_llc(std::span<const HardwareThread> threads, Range workers);
  void add_shard(std::span<const HardwareThread> threads, Range workers);
  void add_spares(std::span<const HardwareThread> threads, unsigned spares);

  unsigned workers_;
  std::vector<Seat> seats_;
  std::vector<Shard> shards_;
  std::vector<Llc> llcs_;
  std::vector<WorkerId> across_cores_;
  unsigned memories_ = 0;
};

}  // namespace hearth::detail
