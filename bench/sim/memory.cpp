#include "sim/memory.hpp"

#include <algorithm>
#include <cmath>

#include "common/shape.hpp"

namespace bench::sim {

using hearth::detail::no_worker;

Memory::Memory(const Topology& topology, const Costs& costs)
    : topology_{topology}, costs_{costs}, llcs_(topology.llcs()) {
  std::vector<double> cores(topology.llcs());
  for (unsigned w = 0; w < topology.workers(); ++w) {
    const auto worker = static_cast<WorkerId>(w);
    const hearth::detail::Seat& seat = topology.seat(worker);
    const Distance from_previous =
        w == 0 ? Distance::machine : topology.distance(worker, static_cast<WorkerId>(w - 1));
    const auto l2_bytes = static_cast<double>(private_cache_bytes(seat.thread));
    if (from_previous > Distance::l2) l2s_.push_back({.capacity = l2_bytes});
    if (from_previous > Distance::core) ++cores[index(seat.llc)];
    l2_index_.push_back(l2s_.size() - 1);
    llc_of(worker).cache.capacity = std::max(l2_bytes, static_cast<double>(seat.thread.llc_bytes));
    llc_of(worker).bandwidth = costs.llc_bandwidth * std::sqrt(cores[index(seat.llc)]);
  }
}

double Memory::Cache::remove(const Object::Residue& residue) noexcept {
  const double left =
      residue.decay == decay ? residue.bytes : residue.bytes * std::exp(residue.decay - decay);
  occupied = std::max(0.0, occupied - left);
  return left;
}

Object::Residue Memory::Cache::insert(double bytes) noexcept {
  constexpr double slack = 1;  // for rounding, and so that nothing decays to exactly zero
  bytes = std::min(bytes, capacity - slack);
  if (occupied + bytes > capacity + slack) {
    decay += std::log(occupied / (capacity - bytes));
    occupied = capacity - bytes;
  }
  occupied += bytes;
  return {bytes, decay};
}

Duration Memory::use(Object& object, Access access, WorkerId worker, Instant now) noexcept {
  double near = 0;    // bytes found in this worker's L2
  double cached = 0;  // in any cache
  Distance distance = Distance::same;
  if (const WorkerId before = object.last_user_; before != no_worker) {
    distance = topology_.distance(before, worker);
    const double in_l2 = l2_of(before).remove(object.in_l2_);
    cached = std::max(in_l2, llc_of(before).cache.remove(object.in_llc_));
    if (distance <= Distance::l2) near = in_l2;
  }
  Llc& llc = llc_of(worker);
  object.last_user_ = worker;
  object.in_l2_ = l2_of(worker).insert(object.bytes_);
  object.in_llc_ = llc.cache.insert(object.bytes_);

  const double uncached = object.bytes_ - cached;
  const double misses = ((cached - near) * costs_.fetch(distance)) + (uncached * costs_.memory);
  // A real cache is not fully associative, and starts to lose lines long before it is full.
  const double fill = l2_of(worker).occupied / l2_of(worker).capacity;
  const double hit = costs_.hit + (costs_.crowding * std::max(0.0, fill - 0.25));
  const double overlap = access == Access::streaming ? costs_.overlap : 1;
  const Duration latency = from_nanos(((near * hit) + misses) / overlap / line_bytes);

  // What comes from outside the LLC queues on its one link.
  const double imported = uncached + (distance > Distance::llc ? cached : 0);
  if (imported < line_bytes) return latency;
  llc.link_free_at = std::max(llc.link_free_at, now) + from_nanos(imported / llc.bandwidth);
  return std::max(latency, llc.link_free_at - now);
}

}  // namespace bench::sim
