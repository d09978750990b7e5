// The points at which one workload is run.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "live/comparison.hpp"

namespace bench {

struct Setting {
  Parameters parameters;
  std::optional<Comparison::Point> point;
};

class Sweep {
 public:
  // Just the parameters as given.
  Sweep() = default;

  // "NAME=VALUE,VALUE", or a name alone for its usual values. Throws std::invalid_argument.
  explicit Sweep(const std::string& text);

  // The usual rates are shares of what the first policy answers in a closed loop, which this runs.
  [[nodiscard]] std::vector<Setting> settings(const Workload& workload,
                                              const Experiment& experiment,
                                              const Interrupt& interrupt) const;

  // Throws as Workload::job() would at any of the points named.
  void check(const Workload& workload, Shape shape) const;

 private:
  [[nodiscard]] Setting at(Parameters parameters, const std::string& value) const;

  std::string name_;
  std::vector<std::string> values_;
};

}  // namespace bench
