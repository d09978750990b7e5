// How many workers to run, and on which hardware threads.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "topology/machine.hpp"

namespace hearth::detail {

struct PlanRequest {
  std::optional<unsigned> workers;
  std::optional<double> quota;  // in CPUs
  bool pin = true;
};

struct Plan {
  std::vector<HardwareThread> threads;  // one for each worker, in tree order
  bool follows_machine = false;         // or else they are made up, all alike
  bool pinned = false;
  std::string why_this_many;
  std::string why_unpinned;
};

// Throws std::invalid_argument if the machine would need more than max_workers.
Plan plan_workers(const Machine& machine, const PlanRequest& request);

}  // namespace hearth::detail
