// Describing a runtime's fibers without stopping it, and without the help of any worker.
#pragma once

#include <hearth/fiber_info.hpp>
#include <vector>

#include "sched/scheduler.hpp"

namespace hearth::detail {

std::vector<FiberInfo> take_census(Scheduler& scheduler);

}  // namespace hearth::detail
