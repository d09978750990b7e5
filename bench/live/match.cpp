#include "live/match.hpp"

#include <atomic>
#include <hearth/hearth.hpp>
#include <vector>

#include "api/access.hpp"
#include "common/verdict.hpp"
#include "live/stage.hpp"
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
  return private_cache_bytes(topology.seat(detail::WorkerId{}).thread);
}

void Match::hold(const Interrupt& interrupt, const std::function<bool(unsigned)>& go_on) {
  std::vector<Series> all;
  for (const Contender& contender : contenders) {
    all.push_back({contender.name, contender.is_peer(), {}, contender.version(interrupt)});
    all.back().has_counters &= contender.command.empty();
  }
  // A target that names no rival is refused before anything runs.
  for (const std::string& text : result.targets)
    std::ignore = Target{text}.outcome({{}, {}, {}, {}, {}, all});
  const auto is_skipped = [&](const Series& series) {
    return result.skipped.contains(series.name);
  };
  for (unsigned round = 0; go_on(round); ++round) {
    for (std::size_t turn = 0; turn < all.size(); ++turn) {
      const std::size_t which = (first + round + turn) % all.size();
      Series& own = all[which];
      try {
        if (!is_skipped(own))
          own.rounds.push_back(run({contenders[which], round, own, result.warnings}));
      } catch (const Unsupported& reason) {
        if (!own.is_peer) throw std::runtime_error{"hearth (" + own.name + "): " + reason.what()};
        result.skipped[own.name] = reason.what();
      }
    }
    result.series = all;
    std::erase_if(result.series, is_skipped);
    if (probe) result.walks.push_back(measure_walk(*probe, result.shape.state));
  }
  if (conclude) conclude(result);
}

double Match::full_load(const Interrupt& interrupt) const {
  Match alone{{}, {contenders.front()}, run};
  alone.hold(interrupt, [](unsigned finished) { return finished < 5; });
  return alone.result.series.front().summary().throughput;
}

}  // namespace bench
