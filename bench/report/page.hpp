// Result files as one page that needs no other file, no script and no network.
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

struct ResultFile {
  std::string name;
  Results results;
};

struct Page {
  std::string html;
  std::vector<Plot> plots;  // each is in the HTML too
};

Page make_page(std::span<const ResultFile> files);

}  // namespace bench
