// Policies and peers compared in short interleaved rounds, so that the machine's noise falls on all
// alike.
#pragma once

#include <functional>
#include <hearth/options.hpp>
#include <vector>

#include "common/results.hpp"
#include "live/catalogue.hpp"
#include "live/interrupt.hpp"
#include "live/peer.hpp"

namespace bench {

// Is told how many rounds have finished, and says whether to run another.
using GoOn = std::function<bool(unsigned)>;

struct Experiment {
  hearth::Options options;
  std::vector<hearth::Policy> policies;
  std::vector<Peer> peers;
  Parameters parameters;
  Timing timing{};
  // If set, each policy is run once more under a trace, which this receives.
  std::function<void(const Comparison&, const Series&, const std::string& json)> on_trace{};
};

// Runs each of `all` once, by its position, in an order that rotates with the rounds, and then
// copies them to `result`. One that throws Unsupported is skipped from then on.
void play_round(unsigned round, std::vector<Series>& all,
                const std::function<Figures(std::size_t)>& run, Comparison& result);

// The sizes that the parameters come to on this machine.
Shape calibrate(const Experiment& experiment);

// Adds to `result` a whole round at a time, so it keeps those that finished if this throws.
void compare(const Workload& workload, const Experiment& experiment, const Interrupt& interrupt,
             const GoOn& go_on, Comparison& result);

}  // namespace bench
