// What walking a working set costs on this machine.
#pragma once

#include <cstddef>
#include <hearth/runtime.hpp>

#include "common/results.hpp"

namespace bench {

// Medians of a few walks. The runtime must have nothing else to do.
WalkCost measure_walk(hearth::Runtime& runtime, std::size_t bytes);

// The private cache of the runtime's first worker.
std::size_t l2_bytes(const hearth::Runtime& runtime) noexcept;

}  // namespace bench
