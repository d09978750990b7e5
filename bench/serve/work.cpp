#include "serve/work.hpp"

#include <fmt/format.h>

#include <cstdlib>
#include <sstream>

namespace bench::serve {

constexpr const char* plan_name = "HEARTH_BENCH_DATA";

// `--against` gives it to other builds, so it keeps a place for their choice of keys.
std::string plan_variable(const DataPlan& plan) {
  return fmt::format("{}={} {} {} 0 {:d} {:d} {}", plan_name, static_cast<unsigned>(plan.request),
                     plan.state, plan.wait.count(), plan.only_reads, plan.by_hand,
                     plan.steps_per_ns);
}

std::optional<DataPlan> given_plan() {
  const char* text = std::getenv(plan_name);  // NOLINT(concurrency-mt-unsafe): no thread has begun
  if (text == nullptr) return std::nullopt;
  DataPlan plan;
  unsigned request = 0;
  unsigned keys = 0;
  Duration::rep wait = 0;
  std::istringstream{text} >> request >> plan.state >> wait >> keys >> plan.only_reads >>
      plan.by_hand >> plan.steps_per_ns;
  plan.request = static_cast<DataPlan::Request>(request);
  plan.wait = Duration{wait};
  return plan;
}

}  // namespace bench::serve
