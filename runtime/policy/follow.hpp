// Whether a fiber moves to where its connection's packets arrive.
//
// The kernel leaves a packet, and the socket, in the cache of the CPU that received it. So a fiber
// under another LLC goes to that one, while it has room.
//
// A worker that shares its CPU may be sharing it with a client, and its fibers go to the very CPU.
// The two then take turns, wake each other with no interrupt, and pass their bytes through one
// cache. Otherwise a client and a worker on different CPUs can keep each other busy for a whole
// time slice, while those beside them wait.
#pragma once

#include <hearth/policy.hpp>

#include "policy/pair.hpp"
#include "policy/search.hpp"

namespace hearth::detail::policy {

struct Follower {
  [[nodiscard]] unsigned period() const noexcept {
    return shares_cpu ? tuning::follow_period : tuning::far_follow_period;
  }

  const FiberRecord& record;
  WorkerId here;
  bool shares_cpu;
  Partner& source;  // of its packets
};

// Whether it is worth a system call, at that wait for input, to find out where they arrive.
inline bool may_follow_packets(const Policy& policy, const Topology& topology,
                               const Follower& fiber, unsigned wait) noexcept {
  return wait % fiber.period() == 0 && (fiber.shares_cpu || topology.llcs() > 1) && policy.follow &&
         policy.placement == Policy::Placement::nearest;
}

// Where it goes, if anywhere. It moves once staying apart has cost as much as the move, as one end
// of a pair does. All packets may arrive on one CPU, which must not get all the work.
template <View V>
WorkerId follow_packets(const Policy& policy, const V& view, const Follower& fiber,
                        WorkerId arrival, Instant now) noexcept {
  const Duration lost =
      fiber.period() * fiber.source.note_message_from(FiberKey{index(arrival) + 1});
  const Distance distance = view.topology().distance(fiber.here, arrival);
  if (arrival == fiber.here || lost < fiber.record.move_cost(distance)) return no_worker;
  const Load here = view.load(fiber.here, now);
  if (fiber.shares_cpu) {
    return view.load(arrival, now) <= (here * 3 / 2) + (full_load / 2) ? arrival : no_worker;
  }
  if (distance <= Distance::llc) return no_worker;
  const WorkerId to = Search{policy, view, arrival}.in_llc();
  if (to == no_worker) return no_worker;
  const Load there = view.load(to, now) + fiber.record.load();
  return there < tuning::unpacked_load || there <= here ? to : no_worker;
}

}  // namespace hearth::detail::policy
