// Contenders take short turns, so that the machine's noise falls on all alike.
#pragma once

#include <functional>
#include <vector>

#include "common/results.hpp"

namespace bench {

// Is told how many rounds have finished, and says whether to run another.
using GoOn = std::function<bool(unsigned)>;

// A policy, a peer, a server or a command.
struct Contender {
  Series series;

  // Measures one round. If it throws Unsupported, the contender is skipped from then on.
  std::function<Figures(unsigned round, Series& own)> run;
};

// The order rotates from round to round, and begins with `first`. It adds to `result` a whole round
// at a time, so that keeps those that finished if this throws.
void hold_rounds(std::vector<Contender> all, const GoOn& go_on, Comparison& result,
                 std::size_t first = 0);

}  // namespace bench
