#include "live/rounds.hpp"

#include <algorithm>
#include <span>

#include "common/target.hpp"
#include "live/stage.hpp"

namespace bench {
namespace {

void check_rivals(const std::vector<Contender>& all, const std::vector<std::string>& targets) {
  std::vector<std::string> names;
  for (const Contender& rival : std::span{all}.subspan(1)) names.push_back(rival.series.name);
  for (const std::string& text : targets) {
    if (std::ranges::count(names, Target{text}.rival) != 0) continue;
    throw std::invalid_argument{"the target " + text + " names no rival" +
                                (names.empty() ? "" : "; there are " + listed(names))};
  }
}

}  // namespace

void hold_rounds(std::vector<Contender> all, const GoOn& go_on, Comparison& result,
                 std::size_t first) {
  const auto is_in = [&](const Series& series) { return !result.skipped.contains(series.name); };
  for (unsigned round = 0; go_on(round); ++round) {
    if (round == 0) check_rivals(all, result.targets);
    for (std::size_t turn = 0; turn < all.size(); ++turn) {
      auto& [series, run] = all[(first + round + turn) % all.size()];
      try {
        if (is_in(series)) series.rounds.push_back(run(round, series));
      } catch (const Unsupported& reason) {
        result.skipped[series.name] = reason.what();
      }
    }
    result.series.clear();
    for (const Contender& contender : all) {
      if (is_in(contender.series)) result.series.push_back(contender.series);
    }
  }
}

}  // namespace bench
