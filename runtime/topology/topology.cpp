#include "topology/topology.hpp"

#include <algorithm>
#include <map>

namespace hearth::detail {
namespace {

using Threads = std::span<const HardwareThread>;
using Key = unsigned HardwareThread::*;

// Splits `range` where `key` changes.
std::vector<Range> groups(Threads threads, Range range, Key key) {
  std::vector<Range> found;
  for (unsigned i = range.begin; i < range.end; ++i) {
    if (i == range.begin || threads[i].*key != threads[i - 1].*key) found.push_back({i, i});
    ++found.back().end;
  }
  return found;
}

// Cuts an LLC into shards between clusters, or failing that between cores.
std::vector<Range> cut_into_shards(Threads threads, Range llc) {
  std::vector<Range> shards;
  for (unsigned begin = llc.begin; begin < llc.end; begin = shards.back().end) {
    unsigned end = std::min(llc.end, begin + mask_bits);
    if (end < llc.end) {
      for (const Key key : {&HardwareThread::cluster, &HardwareThread::core}) {
        const unsigned boundary = groups(threads, {begin, end + 1}, key).back().begin;
        if (boundary > begin) {
          end = boundary;
          break;
        }
      }
    }
    shards.push_back({begin, end});
  }
  return shards;
}

// Some CPUs report a kind for each small difference in clock, so "fast" is the upper half.
unsigned slowest_fast_speed(Threads threads) {
  const auto [slowest, fastest] = std::ranges::minmax(threads, {}, &HardwareThread::speed);
  return (slowest.speed + fastest.speed + 1) / 2;
}

}  // namespace

Topology::Topology(Threads threads, unsigned spares)
    : workers_{static_cast<unsigned>(threads.size())}, seats_(threads.size()) {
  std::map<unsigned, std::uint16_t> memories;
  std::uint16_t node_number = 0;
  for (const Range node : groups(threads, {0, workers()}, &HardwareThread::node)) {
    const unsigned first_shard = shards();
    for (const Range llc : groups(threads, node, &HardwareThread::llc)) add_llc(threads, llc);
    for (unsigned s = first_shard; s < shards(); ++s) {
      shards_[s].node_shards = {first_shard, shards()};
    }
    for (unsigned w = node.begin; w < node.end; ++w) {
      const auto next = static_cast<std::uint16_t>(memories.size());
      seats_[w].node = node_number;
      seats_[w].memory = memories.try_emplace(threads[w].memory, next).first->second;
    }
    ++node_number;
  }
  memories_ = static_cast<unsigned>(memories.size());

  const unsigned fast = slowest_fast_speed(threads);
  for (const Seat& seat : seats_) {
    if (seat.thread.speed >= fast) shards_[index(seat.shard)].fast |= seat.self;
  }
  for (const WorkerId id : all_seats()) across_cores_.push_back(id);
  std::ranges::sort(across_cores_, {}, [this](WorkerId id) {
    return std::pair{std::popcount(seat(id).core & (seat(id).self - 1)), id};
  });
  add_spares(threads, spares);
}

void Topology::add_spares(Threads threads, unsigned spares) {
  std::vector<HardwareThread> all{threads.begin(), threads.end()};
  for (unsigned core = 0; core < spares; ++core) {
    all.push_back(threads.front());
    all.back().core = all.back().cluster = core;
  }
  seats_.resize(all.size());
  const unsigned first_shard = shards();
  for (const Range shard : cut_into_shards(all, {workers_, seats()})) add_shard(all, shard);
  for (unsigned s = first_shard; s < shards(); ++s) {
    shards_[s].llc = LlcId{};
    shards_[s].fast = shards_[s].all;
    shards_[s].llc_shards = shards_[s].node_shards = {first_shard, shards()};
  }
  for (unsigned w = workers_; w < seats(); ++w) seats_[w].llc = LlcId{};
}

void Topology::add_llc(Threads threads, Range workers) {
  Llc llc{.workers = workers, .shards = {shards(), shards()}};
  for (const Range shard : cut_into_shards(threads, workers)) add_shard(threads, shard);
  llc.shards.end = shards();
  for (unsigned s = llc.shards.begin; s < llc.shards.end; ++s) {
    shards_[s].llc_shards = llc.shards;
    llc.has_smt |= shards_[s].smt > 1;
  }
  llcs_.push_back(llc);
}

void Topology::add_shard(Threads threads, Range workers) {
  const auto mask_of = [&](Range range) {
    return bits_below(range.end - workers.begin) & ~bits_below(range.begin - workers.begin);
  };
  Shard shard;
  shard.all = mask_of(workers);
  shard.first = workers.begin;
  shard.llc = static_cast<LlcId>(llcs());
  for (const Range cluster : groups(threads, workers, &HardwareThread::cluster)) {
    for (const Range core : groups(threads, cluster, &HardwareThread::core)) {
      shard.smt = std::max(shard.smt, core.size());
      shard.core_links |= mask_of({core.begin, core.end - 1});
      for (unsigned w = core.begin; w < core.end; ++w) {
        seats_[w] = {.self = bit(w - workers.begin),
                     .core = mask_of(core),
                     .cluster = mask_of(cluster),
                     .shard = static_cast<ShardId>(shards()),
                     .llc = shard.llc,
                     .position = static_cast<std::uint16_t>(w - workers.begin),
                     .thread = threads[w]};
      }
    }
  }
  shards_.push_back(shard);
}

}  // namespace hearth::detail
