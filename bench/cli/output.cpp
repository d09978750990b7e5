#include "cli/output.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <functional>

#include "common/statistics.hpp"

namespace bench {
namespace {

std::string percent(std::uint64_t part, std::uint64_t whole) {
  if (part == 0) return "-";
  return fmt::format("{:.1f}%", 100 * static_cast<double>(part) / static_cast<double>(whole));
}

// How many times faster the first policy was than `other`, round by round.
std::string ratio_text(const Series& first, const Series& other) {
  std::vector<double> ratios;
  for (std::size_t i = 0; i < first.rounds.size(); ++i) {
    const double base = other.rounds[i].throughput;
    if (base > 0) ratios.push_back(first.rounds[i].throughput / base);
  }
  if (ratios.empty()) return "-";
  const std::optional<Interval> interval = median_interval(ratios);
  if (!interval) return fmt::format("{:.2f} (too few rounds for an interval)", median(ratios));
  const bool unclear = interval->low <= 1 && 1 <= interval->high;
  return fmt::format("{}{:.2f} [{:.2f}, {:.2f}]", unclear ? "no difference shown: " : "",
                     median(ratios), interval->low, interval->high);
}

void print_heading(const Comparison& comparison) {
  std::vector<double> warm;
  std::vector<double> ratios;
  for (const WalkCost& walk : comparison.walks) {
    warm.push_back(nanos(walk.warm));
    ratios.push_back(nanos(walk.moved) / std::max(1.0, nanos(walk.warm)));
  }
  const auto [least, most] = std::ranges::minmax(ratios);
  fmt::print("{}: {}; medians of {} round{}\n", comparison.workload, comparison.runtime,
             ratios.size(), ratios.size() == 1 ? "" : "s");
  fmt::print(
      "  walking {} took {} in place, and {:.1f} times that after a move ({:.1f} to {:.1f})\n",
      format_size(comparison.shape.state), format_duration(from_nanos(median(warm))),
      median(ratios), least, most);
}

}  // namespace

Row figures_heading(bool with_background) {
  Row row{"policy", "requests/s", "p50", "p99", "longest pause", "moved", "CPU/request"};
  if (with_background) row.emplace_back("background/s");
  return row;
}

Row figures_row(const std::string& policy, const Figures& figures, bool with_background) {
  Row row{policy,
          format_rate(figures.throughput),
          format_duration(figures.p50),
          format_duration(figures.p99),
          format_duration(figures.longest_pause),
          fmt::format("{:.2f}%", 100 * figures.stats.moved_share()),
          format_duration(figures.cpu_per_request)};
  if (with_background) row.push_back(format_rate(figures.background));
  return row;
}

void print_decisions(const std::vector<std::pair<std::string, hearth::Stats>>& policies) {
  std::vector<Row> rows{{"wakeups", "handoff", "last", "core", "sibling", "waited", "searched",
                         "reserved", "queued", "pinned", "group", "| stolen", "| honoured",
                         "expired", "overridden"}};
  for (const auto& [policy, stats] : policies) {
    const auto& d = stats.decisions;
    const auto& r = stats.reservations;
    const auto& s = stats.steals;
    Row& row = rows.emplace_back(Row{policy});
    for (const std::uint64_t count :
         {d.handoff, d.last_worker, d.better_core, d.sibling, d.waited, d.searched, d.took_reserved,
          d.queued, d.pinned, d.group, s.impatient + s.imbalance + s.balance + s.handoffs}) {
      row.push_back(percent(count, std::max<std::uint64_t>(stats.wakeups, 1)));
    }
    for (const std::uint64_t count : {r.honoured, r.expired, r.overridden}) {
      row.push_back(percent(count, r.honoured + r.expired + r.overridden));
    }
  }
  fmt::print("\n");
  print_table(rows);
}

void print_comparison(const Comparison& comparison, bool with_decisions) {
  print_heading(comparison);
  const Series& first = comparison.series.front();
  const bool with_background = first.summary().background > 0;
  std::vector<Row> rows{figures_heading(with_background)};
  if (comparison.series.size() > 1) rows.front().emplace_back("first / this [95%]");
  std::vector<std::pair<std::string, hearth::Stats>> decisions;
  for (const Series& series : comparison.series) {
    const Figures summary = series.summary();
    rows.push_back(figures_row(series.policy, summary, with_background));
    if (&series != &first) rows.back().push_back(ratio_text(first, series));
    decisions.emplace_back(series.policy, summary.stats);
  }
  print_table(rows);
  if (with_decisions) print_decisions(decisions);
  fmt::print("\n");
}

void print_legend() {
  fmt::print(
      "More requests/s and a lower p99 are better; \"moved\" is the share of wakeups that left the "
      "fiber's warm cache for another worker.\n");
}

}  // namespace bench
