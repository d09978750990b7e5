// Timing a batch of operations as one Google Benchmark iteration.
#pragma once

#include <benchmark/benchmark.h>

#include <chrono>
#include <cstdint>

namespace bench {

// Large enough that starting the batch does not show.
inline constexpr std::int64_t batch = 256'000;

// Reports the wall time of one of the batch's operations, in the counter `each`.
template <class Batch>
void measure(benchmark::State& state, Batch run_batch) {
  while (state.KeepRunning()) run_batch();
  using Counter = benchmark::Counter;
  state.counters["each"] = {static_cast<double>(batch),
                            Counter::kIsIterationInvariantRate | Counter::kInvert};
}

}  // namespace bench
