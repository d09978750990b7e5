// Pairs of fibers pass a number back and forth through two channels, on two workers. One operation
// is one round trip.
#include <boost/fiber/all.hpp>
#include <deque>
#include <hearth/hearth.hpp>
#include <thread>
#include <vector>

#include "micro/harness.hpp"

namespace {

void ping_pong_hearth(benchmark::State& state) {
  struct alignas(128) Pair {
    hearth::Channel<std::int64_t> ping{1};
    hearth::Channel<std::int64_t> pong{1};
  };
  hearth::Runtime runtime{hearth::Options{.workers = 2}};
  const std::int64_t trips = bench::batch / state.range(0);
  std::deque<Pair> pairs(static_cast<std::size_t>(state.range(0)));
  bench::measure(state, [&] {
    runtime.run([&] {
      hearth::Scope scope;
      for (Pair& pair : pairs) {
        scope.spawn([&pair, trips] {
          for (std::int64_t i = 0; i < trips; ++i) {
            pair.ping.send(i).value();
            benchmark::DoNotOptimize(pair.pong.recv().value());
          }
        });
        scope.spawn([&pair, trips] {
          for (std::int64_t i = 0; i < trips; ++i) pair.pong.send(pair.ping.recv().value()).value();
        });
      }
      scope.join();
    });
  });
}

void run_boost_pairs(std::int64_t count, std::int64_t trips) {
  struct Pair {
    boost::fibers::buffered_channel<std::int64_t> ping{2};  // holds one
    boost::fibers::buffered_channel<std::int64_t> pong{2};
  };
  std::deque<Pair> pairs(static_cast<std::size_t>(count));
  std::vector<boost::fibers::fiber> fibers;
  for (Pair& pair : pairs) {
    fibers.emplace_back([&pair, trips] {
      for (std::int64_t i = 0; i < trips; ++i) {
        pair.ping.push(i);
        benchmark::DoNotOptimize(pair.pong.value_pop());
      }
    });
    fibers.emplace_back([&pair, trips] {
      for (std::int64_t i = 0; i < trips; ++i) pair.pong.push(pair.ping.value_pop());
    });
  }
  for (boost::fibers::fiber& fiber : fibers) fiber.join();
}

// Boost.Fiber at its fastest: round-robin, with the pairs divided between two threads by hand.
void ping_pong_boost_fiber(benchmark::State& state) {
  const std::int64_t pairs = state.range(0);
  bench::measure(state, [&] {
    const std::jthread second{run_boost_pairs, pairs / 2, bench::batch / pairs};
    run_boost_pairs(pairs - (pairs / 2), bench::batch / pairs);
  });
}

BENCHMARK(ping_pong_hearth)->Arg(1)->Arg(2)->Arg(8)->Arg(64)->UseRealTime();
BENCHMARK(ping_pong_boost_fiber)->Arg(1)->Arg(2)->Arg(8)->Arg(64)->UseRealTime();

}  // namespace
