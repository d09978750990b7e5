// The points at which one workload is run.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "common/results.hpp"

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

  // The usual rates are shares of `full_load`, which is called only for those.
  [[nodiscard]] std::vector<Setting> settings(const Parameters& given, unsigned workers,
                                              const std::function<double()>& full_load) const;

 private:
  [[nodiscard]] Setting at(Parameters parameters, const std::string& value) const;

  std::string name_;
  std::vector<std::string> values_;
};

}  // namespace bench
