#include "common/results.hpp"

#include <algorithm>

namespace bench {

Figures Series::summary() const {
  std::vector<Figures> sorted = rounds;
  const auto middle = [&](auto figure) -> const Figures& {
    std::ranges::sort(sorted, {}, figure);
    return sorted[sorted.size() / 2];
  };
  Figures summary;
  const auto take = [&](auto... figure) { ((summary.*figure = middle(figure).*figure), ...); };
  take(&Figures::throughput, &Figures::background, &Figures::p50, &Figures::p90, &Figures::p99,
       &Figures::p999, &Figures::wakeup_p50, &Figures::wakeup_p99, &Figures::longest_pause,
       &Figures::cpu_per_request, &Figures::cpus, &Figures::bytes_per_task, &Figures::cache_misses);
  summary.stats = middle([](const Figures& round) { return round.stats.moved_share(); }).stats;
  return summary;
}

}  // namespace bench
