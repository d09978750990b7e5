// The report's plots.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "common/verdict.hpp"

namespace bench {

struct Plot {
  std::string kind;
  std::string svg;
  std::string caption;  // how to read it
};

// Each adds nothing if there is nothing to show.
class Plotter {
 public:
  // `note` ends every title.
  Plotter(std::vector<Plot>& into, std::string note) : into_{into}, note_{std::move(note)} {}

  void ratios(std::span<const Comparison> comparisons, const Metric& metric);
  void percentiles(const Comparison& comparison);
  void migrations(const Comparison& comparison);
  void timelines(const Comparison& comparison);

  // Throughput and p99 against the parameter that these share.
  void sweep(std::span<const Comparison> points);

 private:
  struct Chart;

  void draw(const std::string& kind, const Chart& chart, std::string caption);

  std::vector<Plot>& into_;
  std::string note_;
};

}  // namespace bench
