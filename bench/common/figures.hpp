// What one run of a workload yields, live or simulated.
#pragma once

#include <hearth/stats.hpp>
#include <optional>

#include "common/histogram.hpp"

namespace bench {

struct Figures {
  // The throughput and the latencies of the requests that were answered in that time.
  void count(const Histogram& latencies, Duration length) noexcept;

  // Also the CPU time a request, so the throughput must be known.
  void set_cpus(double used) noexcept;

  double throughput = 0;  // requests a second
  double background = 0;  // units of work a second by fibers that are not clients
  Duration p50{};
  Duration p90{};
  Duration p99{};
  Duration p999{};
  Duration wakeup_p50{};  // these two and `bytes_per_task` are only in older files
  Duration wakeup_p99{};
  Duration longest_pause{};  // between two answers to one client
  Duration cpu_per_request{};
  double cpus = 0;  // CPU time for each second
  std::optional<double> bytes_per_task;
  std::optional<double> cache_misses;  // for each request, where the machine counts them
  hearth::Stats stats;
};

// Calls `visit` with each figure's name in a file, and a pointer to that member.
void for_each_figure(auto visit) {
  visit("throughput", &Figures::throughput);
  visit("background", &Figures::background);
  visit("p50_ns", &Figures::p50);
  visit("p90_ns", &Figures::p90);
  visit("p99_ns", &Figures::p99);
  visit("p999_ns", &Figures::p999);
  visit("wakeup_p50_ns", &Figures::wakeup_p50);
  visit("wakeup_p99_ns", &Figures::wakeup_p99);
  visit("longest_pause_ns", &Figures::longest_pause);
  visit("cpu_per_request_ns", &Figures::cpu_per_request);
  visit("cpus", &Figures::cpus);
  visit("bytes_per_task", &Figures::bytes_per_task);
  visit("cache_misses_per_request", &Figures::cache_misses);
}

// The throughput and the latencies, a line each, as a load prints them for `hearth-bench try`.
std::string as_lines(const Figures& figures);

}  // namespace bench
