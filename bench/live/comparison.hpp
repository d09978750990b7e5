// Policies and peers compared on a workload that runs in one process.
#pragma once

#include <functional>
#include <hearth/options.hpp>
#include <vector>

#include "common/results.hpp"
#include "live/catalogue.hpp"
#include "live/interrupt.hpp"
#include "live/peer.hpp"
#include "live/rounds.hpp"

namespace bench {

struct Experiment {
  hearth::Options options;
  std::vector<hearth::Policy> policies;
  std::vector<Peer> peers;
  Parameters parameters;
  Timing timing{};
  // If set, each policy is run once more under a trace, which this receives.
  std::function<void(const Comparison&, const Series&, const std::string& json)> on_trace{};
};

// The sizes that the parameters come to on this machine.
Shape calibrate(const Experiment& experiment);

// Adds to `result` a whole round at a time, so it keeps those that finished if this throws.
void compare(const Workload& workload, const Experiment& experiment, const Interrupt& interrupt,
             const GoOn& go_on, Comparison& result);

}  // namespace bench
