// What a run found: the contents of a result file.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "common/figures.hpp"
#include "common/shape.hpp"

namespace bench {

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

// The simulated CPUs' time for each wakeup, outside the fibers.
struct WakeupCost {
  Duration scheduler;  // the sum of the next three
  Duration switching;
  Duration sharing;
  Duration waking;
  Duration spinning;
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
  WakeupCost each_wakeup{};      // if it was simulated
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
