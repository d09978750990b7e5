// Describing a runtime's fibers without stopping it, and without the help of any worker.
#pragma once

#include <hearth/fiber_info.hpp>
#include <optional>
#include <vector>

#include "sched/scheduler.hpp"

namespace hearth::detail {

std::vector<FiberInfo> take_census(Scheduler& scheduler);

// The fiber that `worker` is running, if any.
std::optional<FiberInfo> describe_running(Scheduler& scheduler, WorkerId worker);

}  // namespace hearth::detail
