// Policies compared in short interleaved rounds, so that the machine's noise falls on all alike.
#pragma once

#include <functional>
#include <hearth/options.hpp>
#include <string>
#include <vector>

#include "common/figures.hpp"
#include "live/calibration.hpp"
#include "live/trial.hpp"

namespace bench {

struct Experiment {
  hearth::Options options;
  std::vector<hearth::Policy> policies;
  Parameters parameters;
  Timing timing{};
  unsigned rounds = 1;
};

struct Series {
  // The median of each figure, and the counters of the round with the median share moved.
  [[nodiscard]] Figures summary() const;

  std::string policy;
  std::vector<Figures> rounds;
};

struct Comparison {
  std::string workload;
  std::string runtime;  // as Runtime::describe() gives it, less the policy
  Shape shape;
  std::vector<WalkCost> walks;  // one for each round
  std::vector<Series> series;   // one for each policy
};

// Calls `after_round` with the number finished.
Comparison compare(const Workload& workload, const Experiment& experiment,
                   const std::function<void(unsigned)>& after_round);

}  // namespace bench
