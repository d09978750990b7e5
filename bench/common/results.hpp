// What a run found: the contents of a result file.
#pragma once

#include <cstdint>
#include <hearth/stats.hpp>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "common/histogram.hpp"
#include "common/shape.hpp"

namespace bench {

// What one run of a workload yields, live or simulated.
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
  Duration wakeup_p50{};  // these two and the two optional ones are only in older files
  Duration wakeup_p99{};
  Duration longest_pause{};  // between two answers to one client
  Duration cpu_per_request{};
  double cpus = 0;  // CPU time for each second
  std::optional<double> bytes_per_task;
  std::optional<double> cache_misses;  // for each request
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

// Wakeups that moved, by the worker that they left and the one that they reached.
using Migrations = std::map<std::pair<unsigned, unsigned>, std::uint64_t>;

struct WalkCost {
  Duration warm;
  Duration moved;  // on the next worker
};

// One run of one fiber, in a short stretch of a trace.
struct Slice {
  unsigned worker;
  std::uint64_t fiber;
  Duration begin;
  Duration end;
  bool moved;
};

inline constexpr Duration timeline_length = std::chrono::microseconds{500};
inline constexpr unsigned timeline_workers = 8;

// Where the simulated CPUs' time went.
struct Account {
  [[nodiscard]] Duration scheduling() const noexcept { return switching + sharing + waking; }

  Duration working{};    // in fibers
  Duration switching{};  // from one to the next
  Duration sharing{};    // waiting for the scheduler's lines
  Duration waking{};     // in the system calls that park and unpark
  Duration spinning{};
};

// One policy's or one peer's rounds.
struct Series {
  // The median of each figure, and the counters of the round with the median share moved.
  [[nodiscard]] Figures summary() const;

  std::string name;
  bool is_peer = false;
  std::vector<Figures> rounds{};
  std::string version{};  // of a peer's runtime
  Migrations migrations{};
  std::vector<Slice> timeline{};
  bool has_counters = !is_peer;  // in its rounds
  Account each_wakeup{};         // if it was simulated
};

struct Comparison {
  struct Point {
    std::string parameter;
    double value;
    std::string label;
  };

  // The workload, with its point in a sweep.
  [[nodiscard]] std::string title() const {
    return point ? workload + ", " + point->label : workload;
  }

  std::string workload;
  std::string runtime;  // as Runtime::describe() gives it, less the policy; or a simulated topology
  Shape shape;
  std::optional<Point> point{};
  std::vector<WalkCost> walks{};  // one for each round
  std::vector<Series> series{};
  std::map<std::string, std::string> skipped{};  // peers, and why
  std::vector<std::string> warnings{};           // of what may have spoiled the figures
  std::vector<std::string> targets{};            // as Target reads them
  std::string statistics{};  // from `hearth-run --stats`, if that gained nothing
};

struct Results {
  bool simulated = false;
  bool interrupted = false;
  std::map<std::string, std::string> machine;
  Timing timing{};
  std::vector<Comparison> comparisons;
};

}  // namespace bench
