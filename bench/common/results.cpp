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

std::optional<Ratio> ratio_of(const Series& first, const Series& other,
                              const std::function<double(const Figures&)>& figure) {
  std::vector<double> ratios;
  for (std::size_t i = 0; i < std::min(first.rounds.size(), other.rounds.size()); ++i) {
    const double base = figure(other.rounds[i]);
    if (base > 0) ratios.push_back(figure(first.rounds[i]) / base);
  }
  if (ratios.empty()) return std::nullopt;
  return Ratio{median(ratios), median_interval(ratios)};
}

}  // namespace bench
