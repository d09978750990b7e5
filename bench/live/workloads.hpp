// The workloads that run on a real runtime.
#pragma once

#include <vector>

#include "live/trial.hpp"

namespace bench {

std::vector<Workload> live_workloads();

}  // namespace bench
