// Summaries of a few noisy rounds.
#pragma once

#include <optional>
#include <vector>

namespace bench {

struct Interval {
  double low;
  double high;
};

// Zero if there are no values.
double median(std::vector<double> values);

// How often an interval may miss the true median.
inline constexpr double usual_error = 0.05;

// A confidence interval for the median, from order statistics, so it assumes nothing about the
// noise. At the usual error it needs six values.
std::optional<Interval> median_interval(std::vector<double> values, double error = usual_error);

}  // namespace bench
