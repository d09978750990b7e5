// What the runtime's own users of a Scope may do besides.
#pragma once

#include <hearth/detail/job.hpp>
#include <hearth/detail/scope_state.hpp>
#include <hearth/options.hpp>

#include "topology/ids.hpp"

namespace hearth::detail {

// For a fiber of the scope's runtime, and a scope with no limit. The child is not pinned: an idle
// worker takes it if `worker` is slow to start it.
void start_child_at(ScopeState& scope, WorkerId worker, const SpawnOptions& options,
                    const JobRecipe& recipe);

}  // namespace hearth::detail
