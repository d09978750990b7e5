#include "common/results.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace bench {

void Figures::count(const Histogram& latencies, Duration length) noexcept {
  throughput = static_cast<double>(latencies.total()) / seconds(length);
  p50 = latencies.quantile(0.50);
  p90 = latencies.quantile(0.90);
  p99 = latencies.quantile(0.99);
  p999 = latencies.quantile(0.999);
}

void Figures::set_cpus(double used) noexcept {
  cpus = used;
  if (throughput >= 1e-6) cpu_per_request = from_nanos(1e9 * cpus / throughput);
}

std::string as_lines(const Figures& figures) {
  return fmt::format("requests/s {:.1f}\np50 {}\np99 {}\nlongest pause {}\n", figures.throughput,
                     format_duration(figures.p50), format_duration(figures.p99),
                     format_duration(figures.longest_pause));
}

Figures Series::summary() const {
  std::vector<Figures> sorted = rounds;
  const auto middle = [&](auto figure) -> const Figures& {
    std::ranges::sort(sorted, {}, figure);
    return sorted[sorted.size() / 2];
  };
  Figures summary;
  for_each_figure([&](auto /*name*/, auto figure) { summary.*figure = middle(figure).*figure; });
  summary.stats = middle([](const Figures& round) { return round.stats.moved_share(); }).stats;
  return summary;
}

}  // namespace bench
