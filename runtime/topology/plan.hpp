// How many workers to run, and on which hardware threads.
#pragma once

#include <cstdint>
#include <functional>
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
  unsigned allowed = 0;  // the CPUs that it was made for, or 0 if they are injected
  std::string why_this_many{};
  std::string why_unpinned{};
};

// Throws std::invalid_argument if the machine would need more than max_workers.
Plan plan_workers(const Machine& machine, const PlanRequest& request);

enum class Duty : std::uint8_t { pinned, unpinned, surplus };

// What each worker does once the process has `cpus` in its mask, and that quota. Workers become
// surplus only if that is less than the plan was made for, and first those whose own CPU has gone.
std::vector<Duty> revise_plan(const Plan& plan, unsigned cpus,
                              const std::function<bool(unsigned)>& has_cpu,
                              std::optional<double> quota);

}  // namespace hearth::detail
