// Where a visit to data that many fibers use runs.
//
// A home is treated as one long-lived fiber, whose runs are its visits. Its move cost is
// how much longer a visit takes when the one before it ran on another worker. Data that is
// only read, and fits in every cache, has none.
#pragma once

#include <algorithm>

#include "policy/record.hpp"

namespace hearth::detail::policy {

struct Route {
  WorkerId worker = no_worker;  // none if the visit runs where its fiber is
  Duration patience{};
};

// Either the fiber moves to the data or the data to the fiber, whichever costs less. The wait at
// the home does not count: the visitor's worker runs others meanwhile, or takes it back.
inline Route route_visit(WorkerId home, Distance away, Duration move_cost,
                         const FiberRecord& visitor) noexcept {
  const bool is_worth_it =
      scale_by(away, tuning::hop + visitor.own_move_cost()) < scale_by(away, move_cost);
  if (away != Distance::same && !is_worth_it) return {};
  return {home, tuning::visit_weight * move_cost};
}

// Whether a home follows a visit that another worker has run.
constexpr bool home_moves(Load from, Load to, Distance away) noexcept {
  return away > Distance::core && from >= tuning::light_load && from > 2 * to;
}

}  // namespace hearth::detail::policy
