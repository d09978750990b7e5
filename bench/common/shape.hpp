// The size of a workload: what the user asked for, and what the machine implies.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "common/units.hpp"
#include "topology/topology.hpp"

namespace bench {

inline constexpr std::size_t line_bytes = 64;

// Where hwloc reports none, a common size.
constexpr std::size_t private_cache_bytes(const hearth::detail::HardwareThread& thread) noexcept {
  return thread.l2_bytes != 0 ? thread.l2_bytes : std::size_t{512} << 10U;
}

struct Window {
  [[nodiscard]] bool contains(Instant time) const noexcept { return time >= begin && time < end; }

  Instant begin;
  Instant end;
};

struct Timing {
  [[nodiscard]] Window from(Instant start) const noexcept {
    return {start + warm_up, start + warm_up + measured};
  }

  Duration warm_up;
  Duration measured;
};

// Unset fields take each workload's own default.
struct Parameters {
  std::optional<unsigned> handlers;  // or clients, pairs or groups: whatever the workload counts
  std::optional<double> load;        // the same, as a percentage of the workers
  std::optional<unsigned> hogs;
  std::optional<std::size_t> state;
  std::optional<Duration> think;
  std::optional<double> rate;  // requests a second, offered whether or not they are answered
  std::uint64_t seed = 1;
  bool only_reads = false;  // of a shard
};

struct Shape {
  // `usual_load` is a percentage of the workers.
  [[nodiscard]] unsigned count(double usual_load) const noexcept {
    const double share = parameters.load.value_or(usual_load) / 100;
    return parameters.handlers.value_or(
        std::max(1U, static_cast<unsigned>(std::lround(share * workers))));
  }

  Parameters parameters;
  unsigned workers = 1;
  std::size_t state = 0;    // of one handler: a quarter of L2 unless set
  Duration run{};           // to walk that much state on a warm worker
  double steps_per_ns = 1;  // of Arithmetic
  Timing timing{};
};

}  // namespace bench
