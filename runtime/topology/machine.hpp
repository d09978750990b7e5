// The hardware threads that a runtime may use, read through hwloc.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

struct hwloc_topology;

namespace hearth::detail {

// Threads that are in one group have the same key for it. Groups nest in the order of the fields,
// and where a machine lacks a level, it repeats a neighbouring one.
struct HardwareThread {
  unsigned cpu = 0;  // the kernel's number
  unsigned core = 0;
  unsigned cluster = 0;  // the cores that share an L2, or hwloc's next group within the LLC
  unsigned llc = 0;
  unsigned node = 0;    // the NUMA node, or the LLC where that spans several
  unsigned memory = 0;  // the NUMA node alone
  unsigned speed = 0;   // hwloc's rank of the kind of core; higher is faster
  bool shares_l2 = false;
  std::size_t l2_bytes = 0;   // of the largest cache up to L2; 0 if unknown
  std::size_t llc_bytes = 0;  // 0 if unknown
};

struct MachineTotals {
  unsigned threads = 0;
  unsigned cores = 0;
  unsigned llcs = 0;
  unsigned numa_nodes = 0;
  unsigned packages = 0;
  unsigned cpu_kinds = 0;
};

class Machine {
 public:
  // This machine, as far as the process's cpuset and affinity mask allow.
  static Machine discover();

  // An hwloc XML file or synthetic description. Throws std::invalid_argument with the cause.
  static Machine load(const std::string& source);

  // In tree order, so the threads of any group are adjacent.
  [[nodiscard]] std::span<const HardwareThread> threads() const noexcept { return threads_; }
  [[nodiscard]] const MachineTotals& totals() const noexcept { return totals_; }
  [[nodiscard]] bool is_real() const noexcept { return real_; }

  // For a real machine: the threads that are online, and those that the cpuset leaves.
  [[nodiscard]] unsigned online_threads() const noexcept { return online_; }
  [[nodiscard]] unsigned cpuset_threads() const noexcept { return in_cpuset_; }

 private:
  Machine(hwloc_topology* tree, bool real);

  bool real_;
  unsigned online_ = 0;
  unsigned in_cpuset_ = 0;
  std::vector<HardwareThread> threads_;
  MachineTotals totals_;
};

}  // namespace hearth::detail
