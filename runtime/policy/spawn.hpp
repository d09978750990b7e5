// Where a new fiber starts.
#pragma once

#include <algorithm>
#include <hearth/policy.hpp>

#include "policy/search.hpp"
#include "policy/view.hpp"

namespace hearth::detail::policy {

struct Birth {
  WorkerId spawner = no_worker;  // none for a plain thread
  WorkerId turn{};               // the next worker in a round-robin
  bool spawner_has_queue = false;
  LlcId gather_in = no_llc;  // its group's preferred LLC
  Duration patience{};       // its kind's, if the wait beside its spawner is likely to be shorter
};

struct Start {
  WorkerId worker;
  Duration patience{};
  bool call_thief = false;  // a batch is forming, which an idle worker should share now
};

// Whether place_new() will read Birth::turn, which costs a shared counter to supply.
constexpr bool needs_turn(const Policy& policy, const Birth& birth) noexcept {
  return policy.placement == Policy::Placement::fixed || birth.spawner == no_worker ||
         birth.gather_in != no_llc;
}

// A lone new fiber is next to run, as a handoff is: its spawner often joins it at once.
constexpr Start beside_spawner(const Policy& policy, const Birth& birth) noexcept {
  if (birth.spawner_has_queue) return {birth.spawner, birth.patience, policy.steal};
  return {birth.spawner, std::max(birth.patience, tuning::least_patience)};
}

template <View V>
Start place_new(const Policy& policy, const V& view, const Birth& birth) noexcept {
  if (policy.placement == Policy::Placement::fixed) return {birth.turn};
  const Topology& topology = view.topology();
  const bool from_outside = birth.spawner == no_worker;
  if (birth.gather_in != no_llc &&
      (from_outside || topology.seat(birth.spawner).llc != birth.gather_in)) {
    const WorkerId inside = idle_in_llc(policy, view, birth.gather_in, birth.turn);
    if (inside != no_worker) return {inside};
  }
  if (from_outside) {
    // It has nothing cached, so a whole core is worth any distance.
    WorkerId idle =
        policy.whole_cores ? Search{policy, view, birth.turn}.whole_core_anywhere() : no_worker;
    const WorkerId origin = policy.whole_cores ? topology.across_cores(birth.turn) : birth.turn;
    if (idle == no_worker) idle = nearest_idle(policy, view, origin);
    return {idle != no_worker ? idle : birth.turn};
  }
  return beside_spawner(policy, birth);
}

}  // namespace hearth::detail::policy
