// A bound on the first contender's figure over a rival's.
#pragma once

#include <string>

#include "common/verdict.hpp"

namespace bench {

class Target {
 public:
  // Such as "throughput/threads>=1.3" or "p99/threads<=1". Throws std::invalid_argument.
  explicit Target(std::string given);

  // It is "met" or "missed" only if the whole interval lies on one side, and else "not shown".
  // Throws std::invalid_argument if there is no such rival.
  [[nodiscard]] std::string_view outcome(const Comparison& comparison) const;

  [[nodiscard]] std::string sentence(const Comparison& comparison) const;

  static constexpr std::string_view not_shown = "not shown";

  std::string text;
  Metric metric;
  std::string rival;
  bool is_ceiling;
  double bound;
};

}  // namespace bench
