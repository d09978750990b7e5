// netperf's TCP_RR on the model of the kernel: pairs of processes that answer each other.
#pragma once

#include <cstdint>

#include "sim/kernel/system.hpp"

namespace bench::sim::kernel {

struct Experiment {
  unsigned pairs = 224;
  Features features;
  std::uint64_t seed = 1;
  Duration launch = 100ms;   // assumed: the pairs start one by one, over this much of the warm-up
  Duration warm_up = 300ms;  // utilisation takes several half-lives to settle
  Duration measured = 100ms;
  Duration context_switch = 1us;  // assumed: between processes
  Duration idle_exit = 2us;       // assumed: from C1, the deepest state that the experiment allowed
  Duration race = 300ns;  // assumed: from choosing a CPU to marking it, at five line transfers
};

// As published, only the clients' wakeups count, so there is one for each round trip.
struct Findings {
  double wakeups = 0;  // a second
  double moved_share = 0;
  double busy_share = 0;  // of all CPUs' time
  double scan_limit = 0;  // the mean over LLCs and ticks
};

Findings run_netperf(const Topology& topology, const Costs& costs, const Experiment& experiment);

}  // namespace bench::sim::kernel
