// A comparison that is ready to be measured. Its contenders take short turns, so that the machine's
// noise falls on all alike.
#pragma once

#include <cstddef>
#include <functional>
#include <hearth/runtime.hpp>
#include <memory>

#include "common/results.hpp"
#include "live/contender.hpp"

namespace bench {

// What walking a working set costs here, as medians of a few walks. The runtime must have nothing
// else to do.
WalkCost measure_walk(hearth::Runtime& runtime, std::size_t bytes);

// The private cache of the runtime's first worker.
std::size_t l2_bytes(const hearth::Runtime& runtime) noexcept;

// One contender's part in a round.
struct Turn {
  const Contender& contender;
  unsigned round;
  Series& own;
  std::vector<std::string>& warnings;
};

struct Match {
  // `go_on` is told how many rounds have finished, and says whether to run another. The result
  // grows by whole rounds, so it keeps those that finished if this throws.
  void hold(const Interrupt& interrupt, const std::function<bool(unsigned)>& go_on);

  // The first contender's throughput in a few rounds by itself.
  [[nodiscard]] double full_load(const Interrupt& interrupt) const;

  Comparison result;  // at first only its heading
  std::vector<Contender> contenders;

  // If it throws Unsupported for a peer, that is skipped from then on.
  std::function<Figures(const Turn&)> run;

  std::shared_ptr<hearth::Runtime> probe{};     // on which to walk the state after each round
  std::function<void(Comparison&)> conclude{};  // after the last
  std::size_t first = 0;  // to take a turn; the order rotates from round to round
};

}  // namespace bench
