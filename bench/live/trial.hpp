// One job on a new hearth runtime.
#pragma once

#include <hearth/options.hpp>

#include "common/job.hpp"
#include "common/results.hpp"
#include "live/interrupt.hpp"

namespace bench {

// Adds the wakeups that moved to `migrations`.
Figures run_trial(const Job& job, const hearth::Options& options, const Interrupt& interrupt,
                  Migrations& migrations);

struct Traced {
  std::string json;
  std::vector<Slice> timeline;
};

// The same with a trace on, which slows it, so it yields no figures.
Traced trace_trial(const Job& job, const hearth::Options& options, const Interrupt& interrupt);

}  // namespace bench
