// What one run of a workload yields, live or simulated.
#pragma once

#include <hearth/stats.hpp>
#include <optional>

#include "common/units.hpp"

namespace bench {

struct Figures {
  double throughput = 0;  // requests a second
  double background = 0;  // units of work a second by fibers that are not clients
  Duration p50{};
  Duration p90{};
  Duration p99{};
  Duration p999{};
  Duration wakeup_p50{};  // in `schbench`
  Duration wakeup_p99{};
  Duration longest_pause{};  // between two answers to one client
  Duration cpu_per_request{};
  double cpus = 0;                       // CPU time for each second
  std::optional<double> bytes_per_task;  // resident, in `parked`
  std::optional<double> cache_misses;    // for each request, where the machine counts them
  hearth::Stats stats;
};

}  // namespace bench
