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

// A 95% confidence interval for the median, from order statistics, so it assumes nothing about the
// noise. It needs six values.
std::optional<Interval> median_interval(std::vector<double> values);

}  // namespace bench
