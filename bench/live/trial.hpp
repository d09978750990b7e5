// One run of one workload on a real runtime.
#pragma once

#include <functional>
#include <hearth/options.hpp>
#include <string_view>
#include <vector>

#include "common/figures.hpp"
#include "common/shape.hpp"
#include "common/tally.hpp"
#include "live/work.hpp"

namespace bench {

// A workload fills this in before the clock starts.
struct Trial {
  const Shape& shape;
  const Arithmetic& arithmetic;
  Tally tally;
  std::vector<std::function<void()>> fibers;  // each runs until it is cancelled
};

struct Workload {
  std::string_view name;
  std::string_view description;
  std::function<void(Trial&)> prepare;
};

Figures run_trial(const Workload& workload, const Shape& shape, const Arithmetic& arithmetic,
                  const hearth::Options& options, Timing timing);

}  // namespace bench
