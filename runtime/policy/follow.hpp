// Whether a fiber moves to where its connection's packets arrive.
//
// The kernel leaves a packet, and the socket, in the cache of the CPU that received it. So a fiber
// under another LLC goes to that one, while it has room.
//
// A worker that shares its CPU may be sharing it with a client, and then fibers go to the very CPU.
// The two take turns, wake each other with no interrupt, and pass their bytes through one cache.
// That holds for the fibers of other workers too: clients that the kernel has put on one CPU stay
// there for as long as the rest are kept busy serving them.
#pragma once

#include <cstdint>
#include <hearth/policy.hpp>

#include "policy/record.hpp"
#include "policy/search.hpp"

namespace hearth::detail::policy {

// Where a connection's packets have been arriving.
struct PacketSource {
  WorkerId worker = no_worker;
  std::uint8_t looks = 0;  // in a row that found it so
};

// It takes a system call to find out, so a connection asks at one wait for input in this many.
// `is_shared` is whether either its own worker or its packets' shares a CPU.
constexpr unsigned follow_period(bool is_shared) noexcept {
  return is_shared ? tuning::follow_period : tuning::long_memory;
}

// Where a fiber goes, if anywhere. It moves once staying apart has cost as much as the move. All
// packets may arrive on one CPU, which must not get all the work.
template <View V>
WorkerId follow_packets(const Policy& policy, const V& view, const FiberRecord& record,
                        PacketSource source, bool is_shared) noexcept {
  const Distance distance = view.topology().distance(record.last, source.worker);
  const Duration lost = follow_period(is_shared) * source.looks * tuning::crossing;
  if (distance == Distance::same || lost < scale_by(distance, record.move_cost())) return no_worker;
  const Load here = view.load(record.last);
  if (is_shared) {
    return view.load(source.worker) <= with_margin(here) + tuning::light_load ? source.worker
                                                                              : no_worker;
  }
  if (distance <= Distance::llc) return no_worker;
  const WorkerId to = Search{policy, view, source.worker}.in_llc();
  if (to == no_worker) return no_worker;
  const Load there = view.load(to) + record.load();
  return there < tuning::light_load || there <= here ? to : no_worker;
}

}  // namespace hearth::detail::policy
