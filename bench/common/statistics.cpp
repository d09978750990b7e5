#include "common/statistics.hpp"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <numbers>

namespace bench {

double median(std::vector<double> values) {
  if (values.empty()) return 0;
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

// The number of values below the true median is binomial. Each end gives up as many as it can while
// its tail stays within half of the error.
std::optional<Interval> median_interval(std::vector<double> values, double error) {
  const auto n = static_cast<double>(values.size());
  double log_chance = -n * std::numbers::ln2;
  double tail = std::exp(log_chance);
  std::size_t rank = 0;
  while (tail <= error / 2) {
    const auto k = static_cast<double>(++rank);
    log_chance += std::log((n - k + 1) / k);
    tail += std::exp(log_chance);
  }
  if (rank == 0) return std::nullopt;
  std::ranges::sort(values);
  return Interval{values[rank - 1], values[values.size() - rank]};
}

}  // namespace bench
