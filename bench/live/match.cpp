#include "live/match.hpp"

#include <algorithm>
#include <span>

#include "common/target.hpp"
#include "live/calibration.hpp"
#include "live/stage.hpp"

namespace bench {
namespace {

void check_rivals(std::span<const Contender> rivals, const std::vector<std::string>& targets) {
  std::vector<std::string> names;
  for (const Contender& rival : rivals) names.push_back(rival.name);
  for (const std::string& text : targets) {
    if (std::ranges::count(names, Target{text}.rival) != 0) continue;
    throw std::invalid_argument{"the target " + text + " names no rival" +
                                (names.empty() ? "" : "; there are " + listed(names))};
  }
}

}  // namespace

void Match::hold(const Interrupt& interrupt, const std::function<bool(unsigned)>& go_on) {
  check_rivals(std::span{contenders}.subspan(1), result.targets);
  std::vector<Series> all;
  for (const Contender& contender : contenders) {
    all.push_back({contender.name, contender.is_peer(), {}, contender.version(interrupt)});
    all.back().has_counters &= contender.command.empty();
  }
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
