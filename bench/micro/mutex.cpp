// Fibers take one mutex in turn, on two workers. One operation is a lock and an unlock.
#include <boost/fiber/all.hpp>
#include <hearth/hearth.hpp>
#include <mutex>
#include <thread>
#include <vector>

#include "micro/harness.hpp"

namespace {

template <class Mutex>
void count_under(Mutex& mutex, std::int64_t& total, std::int64_t times) {
  for (; times > 0; --times) {
    const std::lock_guard lock{mutex};
    benchmark::DoNotOptimize(++total);
  }
}

void mutex_hearth(benchmark::State& state) {
  hearth::Runtime runtime{hearth::Options{.workers = 2}};
  hearth::Mutex mutex;
  std::int64_t total = 0;
  bench::measure(state, [&] {
    runtime.run([&] {
      hearth::Scope scope;
      for (std::int64_t i = 0; i < state.range(0); ++i) {
        scope.spawn([&] { count_under(mutex, total, bench::batch / state.range(0)); });
      }
      scope.join();
    });
  });
}

void mutex_boost_fiber(benchmark::State& state) {
  boost::fibers::mutex mutex;
  std::int64_t total = 0;
  const auto run_fibers = [&](std::int64_t count) {
    std::vector<boost::fibers::fiber> fibers;
    for (; count > 0; --count) {
      fibers.emplace_back([&] { count_under(mutex, total, bench::batch / state.range(0)); });
    }
    for (boost::fibers::fiber& fiber : fibers) fiber.join();
  };
  bench::measure(state, [&] {
    const std::jthread second{run_fibers, state.range(0) / 2};
    run_fibers(state.range(0) - (state.range(0) / 2));
  });
}

BENCHMARK(mutex_hearth)->ArgName("fibers")->Arg(1)->Arg(8)->UseRealTime();
BENCHMARK(mutex_boost_fiber)->ArgName("fibers")->Arg(1)->Arg(8)->UseRealTime();

}  // namespace
