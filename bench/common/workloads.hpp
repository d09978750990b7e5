// The workloads, each as the job that it comes to on a given machine, live or simulated.
#pragma once

#include <string_view>
#include <vector>

#include "common/job.hpp"

namespace bench {

struct Workload {
  enum class Runs : std::uint8_t { live, simulated, both };

  [[nodiscard]] Job job(const Shape& shape) const;

  std::string_view name;
  std::string_view description;
  Runs runs;
  double load;                          // its usual count, as a percentage of the workers
  void (*outline)(Job& job) = nullptr;  // fills in the rest
  bool takes_rate = false;
};

// All of them, or those that can run in one way.
std::vector<Workload> workloads(Workload::Runs way = Workload::Runs::both);

}  // namespace bench
