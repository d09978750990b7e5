// What can spoil a measurement, and the warnings that say so.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/results.hpp"

namespace bench {

struct Conditions {
  unsigned cpus = 1;              // that this process may use
  std::optional<double> quota{};  // in CPUs, as are the next two
  double others = 0;              // what other processes used of them
  double stolen = 0;              // and what the hypervisor kept
  bool is_debug_build = false;
  bool is_checked = false;
};

// Watches the machine from when it is made.
class Surroundings {
 public:
  Surroundings() : began_{read()} {}

  // Every child process must have been waited for, or it counts among the others.
  [[nodiscard]] Conditions so_far() const;

 private:
  struct Reading {
    Instant time;
    double others;  // seconds
    double stolen;
  };

  static Reading read();

  Reading began_;
};

std::vector<std::string> warnings_about(const Conditions& conditions, unsigned workers);

// One for each contender that answered less than an open loop offered.
std::vector<std::string> shortfalls_in(const Comparison& comparison, Duration measured);

}  // namespace bench
