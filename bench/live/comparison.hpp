// Policies and peers compared on a workload that runs in one process.
#pragma once

#include "common/workloads.hpp"
#include "live/match.hpp"

namespace bench {

struct Experiment {
  hearth::Options options;
  std::vector<Contender> contenders;  // the policies first
  Parameters parameters;
  Timing timing{};
  // If set, each policy is run once more under a trace, which this receives.
  std::function<void(const Comparison&, const Series&, const std::string& json)> on_trace{};
};

// Throws std::invalid_argument if the workload would not fit in memory, or cannot take a rate.
void check(const Workload& workload, const Parameters& parameters, const hearth::Runtime& probe);

Match compare(const Workload& workload, const Experiment& experiment, const Interrupt& interrupt);

}  // namespace bench
