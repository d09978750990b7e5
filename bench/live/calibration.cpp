#include "live/calibration.hpp"

#include <atomic>
#include <hearth/hearth.hpp>
#include <vector>

#include "api/access.hpp"
#include "common/statistics.hpp"
#include "live/work.hpp"

namespace bench {

// Two pinned fibers take turns. They wait by yielding, since a worker that parked would lose its
// cache for reasons that have nothing to do with the move.
WalkCost measure_walk(hearth::Runtime& runtime, std::size_t bytes) {
  constexpr unsigned turns = 22;
  WorkingSet state{bytes, 1};
  std::vector<double> warm;
  std::vector<double> moved;
  std::atomic<unsigned> turn{0};
  const auto timed_walk = [&] {
    const Instant start = Clock::now();
    state.walk();
    return nanos(Clock::now() - start);
  };
  const auto take_turns = [&](unsigned first) {
    for (unsigned mine = first; mine < turns; mine += 2) {
      while (turn != mine) hearth::this_fiber::yield();
      moved.push_back(timed_walk());
      state.walk();
      warm.push_back(timed_walk());
      ++turn;
    }
  };
  auto even = runtime.spawn({.worker = 0}, [&] { take_turns(0); });
  auto odd = runtime.spawn({.worker = runtime.workers() - 1}, [&] { take_turns(1); });
  even.join();
  odd.join();
  return {from_nanos(median(warm)), from_nanos(median(moved))};
}

std::size_t l2_bytes(const hearth::Runtime& runtime) noexcept {
  namespace detail = hearth::detail;
  const detail::Topology& topology = detail::RuntimeAccess::scheduler(runtime).topology();
  return detail::policy::private_cache_bytes(topology.seat(detail::WorkerId{}).thread);
}

}  // namespace bench
