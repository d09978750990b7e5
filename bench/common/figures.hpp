// What one run of a workload yields, live or simulated.
#pragma once

#include <hearth/stats.hpp>

#include "common/units.hpp"

namespace bench {

struct Figures {
  double throughput = 0;  // requests a second
  double background = 0;  // units of work a second by fibers that are not clients
  Duration p50{};
  Duration p99{};
  Duration longest_pause{};  // between two answers to one client
  Duration cpu_per_request{};
  hearth::Stats stats;
};

}  // namespace bench
