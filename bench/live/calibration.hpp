// What walking a working set costs on this machine.
#pragma once

#include <cstddef>
#include <hearth/runtime.hpp>

#include "live/rounds.hpp"

namespace bench {

// Medians of a few walks. The runtime must have nothing else to do.
WalkCost measure_walk(hearth::Runtime& runtime, std::size_t bytes);

// Goes on as `go_on` does, and after each round adds to `result` the cost of walking its state.
GoOn with_walks(const GoOn& go_on, hearth::Runtime& runtime, Comparison& result);

// The private cache of the runtime's first worker.
std::size_t l2_bytes(const hearth::Runtime& runtime) noexcept;

}  // namespace bench
