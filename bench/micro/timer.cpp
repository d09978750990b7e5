// A thousand fibers on one worker sleep for times that fall due faster than they can be served. One
// operation is a timer set and fired, with its switch.
#include <boost/fiber/all.hpp>
#include <hearth/hearth.hpp>
#include <vector>

#include "common/random.hpp"
#include "micro/harness.hpp"

namespace {

template <class Spawn, class Sleep>
void run_sleepers(Spawn spawn, Sleep sleep) {
  constexpr unsigned sleepers = 1000;
  const auto start = [&](unsigned seed) {
    return spawn([sleep, random = bench::Random{seed}]() mutable {
      for (int i = 0; i < bench::batch / sleepers; ++i)
        sleep(bench::Duration{1000 + random.below(50'000)});
    });
  };
  std::vector<decltype(start(0))> all;
  all.reserve(sleepers);
  for (unsigned i = 0; i < sleepers; ++i) all.push_back(start(i));
  for (auto& fiber : all) fiber.join();
}

void timer_hearth(benchmark::State& state) {
  hearth::Runtime runtime{hearth::Options{.workers = 1}};
  bench::measure(state, [&] {
    runtime.run([] {
      run_sleepers([](auto fn) { return hearth::spawn(fn); },
                   [](bench::Duration span) { hearth::this_fiber::sleep_for(span); });
    });
  });
}

void timer_boost_fiber(benchmark::State& state) {
  boost::fibers::pooled_fixedsize_stack stacks;
  bench::measure(state, [&] {
    run_sleepers([&](auto fn) { return boost::fibers::fiber{std::allocator_arg, stacks, fn}; },
                 [](bench::Duration span) { boost::this_fiber::sleep_for(span); });
  });
}

BENCHMARK(timer_hearth)->UseRealTime();
BENCHMARK(timer_boost_fiber)->UseRealTime();

}  // namespace
