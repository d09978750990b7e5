// What walking a working set costs on this machine.
#pragma once

#include <cstddef>
#include <hearth/runtime.hpp>

#include "common/units.hpp"

namespace bench {

struct WalkCost {
  Duration warm;
  Duration moved;  // on the next worker
};

// Medians of a few walks. The runtime must have nothing else to do.
WalkCost measure_walk(hearth::Runtime& runtime, std::size_t bytes);

// The private cache of the runtime's first worker.
std::size_t l2_bytes(const hearth::Runtime& runtime) noexcept;

}  // namespace bench
