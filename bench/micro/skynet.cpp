// A tree of fibers with a million leaves, ten to a node. One iteration is the whole tree.
#include <array>
#include <hearth/hearth.hpp>

#include "micro/harness.hpp"

namespace {

std::int64_t sum_leaves(std::int64_t first, std::int64_t size) {
  if (size == 1) return first;
  std::array<hearth::Task<std::int64_t>, 10> children;
  for (auto& child : children) {
    child = hearth::spawn([=] { return sum_leaves(first, size / 10); });
    first += size / 10;
  }
  std::int64_t sum = 0;
  for (auto& child : children) sum += child.join();
  return sum;
}

void skynet_hearth(benchmark::State& state) {
  constexpr std::int64_t leaves = 1'000'000;
  hearth::Runtime runtime{hearth::Options{.workers = static_cast<unsigned>(state.range(0))}};
  while (state.KeepRunning()) {
    const std::int64_t sum = runtime.run([] { return sum_leaves(0, leaves); });
    if (sum != leaves * (leaves - 1) / 2) state.SkipWithError("a wrong sum");
  }
}

BENCHMARK(skynet_hearth)
    ->ArgName("workers")
    ->Arg(1)
    ->Arg(2)
    ->UseRealTime()
    ->Unit(benchmark::kMillisecond);

}  // namespace
