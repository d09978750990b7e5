// Two fibers on one worker yield to each other. One operation is one switch.
#include <boost/fiber/all.hpp>
#include <hearth/hearth.hpp>

#include "micro/harness.hpp"

namespace {

void yield_hearth(benchmark::State& state) {
  hearth::Runtime runtime{hearth::Options{.workers = 1}};
  const auto half = [] {
    for (int i = 0; i < bench::batch / 2; ++i) hearth::this_fiber::yield();
  };
  bench::measure(state, [&] {
    runtime.run([&] {
      hearth::Task<void> other = hearth::spawn(half);
      half();
      other.join();
    });
  });
}

void yield_boost_fiber(benchmark::State& state) {
  const auto half = [] {
    for (int i = 0; i < bench::batch / 2; ++i) boost::this_fiber::yield();
  };
  bench::measure(state, [&] {
    boost::fibers::fiber other{half};
    half();
    other.join();
  });
}

BENCHMARK(yield_hearth)->UseRealTime();
BENCHMARK(yield_boost_fiber)->UseRealTime();

}  // namespace
