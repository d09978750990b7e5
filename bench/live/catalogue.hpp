// The workloads that run live, each as the job that it comes to on a given machine.
#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "common/job.hpp"
#include "common/shape.hpp"

namespace bench {

struct Workload {
  // Throws std::invalid_argument if it does not fit in memory, or cannot take a rate.
  [[nodiscard]] Job job(const Shape& shape) const;

  std::string_view name;
  std::string_view description;
  std::function<Job(const Shape&)> outline;
  bool takes_rate = false;
};

std::vector<Workload> live_workloads();

}  // namespace bench
