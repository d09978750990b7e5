// Whether a fiber moves to the CPU on which its connection's packets arrive.
//
// A worker that shares its CPU may be sharing it with a client. If each serves the client on its
// own CPU, the two take turns, wake each other with no interrupt, and pass their bytes through one
// cache. Otherwise a client and a worker on different CPUs can keep each other busy for a whole
// time slice, while those beside them wait.
#pragma once

#include <hearth/policy.hpp>

#include "policy/record.hpp"
#include "policy/view.hpp"

namespace hearth::detail::policy {

// Whether it is worth a system call to find out where they arrive.
inline bool may_follow_packets(const Policy& policy, const FiberRecord& record,
                               bool shares_cpu) noexcept {
  return shares_cpu && policy.follow && policy.placement == Policy::Placement::nearest &&
         record.move_cost() <= tuning::followed_move;
}

// All packets may arrive on one CPU, which must not get all the work.
template <View V>
bool follows_packets(const V& view, WorkerId from, WorkerId to, Instant now) noexcept {
  return to != from && view.load(to, now) <= (view.load(from, now) * 3 / 2) + (full_load / 2);
}

}  // namespace hearth::detail::policy
