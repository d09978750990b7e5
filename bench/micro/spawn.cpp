// Spawning empty fibers and joining them, singly or many at once. One operation is one fiber.
#include <boost/fiber/all.hpp>
#include <hearth/hearth.hpp>
#include <vector>

#include "micro/harness.hpp"

namespace {

template <class Spawn>
void spawn_and_join(std::int64_t at_once, Spawn spawn) {
  std::vector<decltype(spawn())> fibers;
  for (std::int64_t done = 0; done < bench::batch; done += at_once) {
    for (std::int64_t i = 0; i < at_once; ++i) fibers.push_back(spawn());
    for (auto& fiber : fibers) fiber.join();
    fibers.clear();
  }
}

void spawn_hearth(benchmark::State& state) {
  hearth::Runtime runtime{hearth::Options{.workers = static_cast<unsigned>(state.range(1))}};
  bench::measure(state, [&] {
    runtime.run([&] { spawn_and_join(state.range(0), [] { return hearth::spawn([] {}); }); });
  });
}

void spawn_boost_fiber(benchmark::State& state) {
  boost::fibers::pooled_fixedsize_stack stacks;
  bench::measure(state, [&] {
    spawn_and_join(state.range(0),
                   [&] { return boost::fibers::fiber{std::allocator_arg, stacks, [] {}}; });
  });
}

BENCHMARK(spawn_hearth)
    ->ArgNames({"at_once", "workers"})
    ->ArgsProduct({{1, 1000}, {1, 2}})
    ->UseRealTime();
BENCHMARK(spawn_boost_fiber)->ArgName("at_once")->Arg(1)->Arg(1000)->UseRealTime();

}  // namespace
