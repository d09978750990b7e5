#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "common/verdict.hpp"
#include "report/text.hpp"

namespace bench {
namespace {

constexpr const char* nothing = "-";

std::string percent(std::uint64_t part, std::uint64_t whole) {
  if (part == 0) return nothing;
  return fmt::format("{:.2f}%",
                     100 * static_cast<double>(part) / static_cast<double>(std::max(part, whole)));
}

std::string shown(Duration time) {
  return time == Duration::zero() ? nothing : format_duration(time);
}
std::string shown(double rate) { return rate == 0 ? nothing : format_rate(rate); }

std::string shown(const std::optional<Ratio>& ratio) {
  if (!ratio) return nothing;
  if (!ratio->interval) return fmt::format("{:.2f}", ratio->median);
  return fmt::format("{:.2f} [{:.2f}, {:.2f}]", ratio->median, ratio->interval->low,
                     ratio->interval->high);
}

Table without_empty_columns(Table table) {
  for (auto column = std::ssize(table.front()) - 1; column > 0; --column) {
    const auto is_empty = [column](const Row& row) { return *(row.begin() + column) == nothing; };
    if (!std::all_of(table.begin() + 1, table.end(), is_empty)) continue;
    for (Row& row : table) row.erase(row.begin() + column);
  }
  return table;
}

template <class Cells>
Table for_policies(const Comparison& comparison, Row heading, Cells cells) {
  Table table{std::move(heading)};
  for (const Series& series : comparison.series) {
    if (!series.has_counters) continue;
    Row& row = table.emplace_back(cells(series.summary().stats));
    row.insert(row.begin(), series.name);
  }
  return table;
}

}  // namespace

Table figures_table(const Comparison& comparison) {
  Table table{{"", "requests/s", "p50", "p99", "wakeup p50", "wakeup p99", "longest pause", "moved",
               "CPU a request", "CPU", "cache misses", "memory a task", "background/s"}};
  for (const Series& series : comparison.series) {
    const Figures f = series.summary();
    table.push_back(
        {series.name, format_rate(f.throughput), shown(f.p50), shown(f.p99), shown(f.wakeup_p50),
         shown(f.wakeup_p99), shown(f.longest_pause),
         series.has_counters ? fmt::format("{:.2f}%", 100 * f.stats.moved_share()) : nothing,
         shown(f.cpu_per_request),
         f.throughput > 0 ? nothing : fmt::format("{:.3f}%", 100 * f.cpus),
         shown(f.cache_misses.value_or(0)),
         f.bytes_per_task ? format_size(static_cast<std::size_t>(*f.bytes_per_task)) : nothing,
         shown(f.background)});
  }
  return without_empty_columns(std::move(table));
}

Table ratios_table(const Comparison& comparison) {
  const Series& first = comparison.series.front();
  Table table{{first.name + " over"}};
  for (const Metric& metric : metrics) table.front().emplace_back(metric.name);
  for (const Series& series : comparison.series | std::views::drop(1)) {
    Row& row = table.emplace_back(Row{series.name});
    for (const Metric& metric : metrics) row.push_back(shown(ratio_of(first, series, metric)));
  }
  return without_empty_columns(std::move(table));
}

Table locality_table(const Comparison& comparison) {
  const Row heading{"wakeups ran on",         "same worker", "sibling",   "same LLC", "farther",
                    "reservations: honoured", "expired",     "overridden"};
  return for_policies(comparison, heading, [](const hearth::Stats& stats) {
    const auto& m = stats.moves;
    const auto& r = stats.reservations;
    const std::uint64_t ended = r.honoured + r.expired + r.overridden;
    return Row{percent(stats.wakeups - std::min(stats.moved, stats.wakeups), stats.wakeups),
               percent(m.sibling, stats.wakeups),
               percent(m.same_llc, stats.wakeups),
               percent(m.farther, stats.wakeups),
               percent(r.honoured, ended),
               percent(r.expired, ended),
               percent(r.overridden, ended)};
  });
}

Table decisions_table(const Comparison& comparison) {
  const Row heading{"decided by", "handoff",     "last",     "core",   "sibling",
                    "waited",     "searched",    "reserved", "queued", "pinned",
                    "group",      "then stolen", "went home"};
  return for_policies(comparison, heading, [](const hearth::Stats& stats) {
    const auto& d = stats.decisions;
    const auto& s = stats.steals;
    Row row;
    for (const std::uint64_t count :
         {d.handoff, d.last_worker, d.better_core, d.sibling, d.waited, d.searched, d.took_reserved,
          d.queued, d.pinned, d.group, s.impatient + s.imbalance + s.balance + s.handoffs,
          stats.went_home}) {
      row.push_back(percent(count, stats.wakeups));
    }
    return row;
  });
}

Table costs_table(const Comparison& comparison) {
  Table table{{"", "scheduler", "= switching", "+ cache lines", "+ parking", "idle spinning"}};
  for (const Series& series : comparison.series) {
    const Account& c = series.each_wakeup;
    Row& row = table.emplace_back(Row{series.name});
    for (const Duration time : {c.scheduling(), c.switching, c.sharing, c.waking, c.spinning})
      row.push_back(format_duration(time));
  }
  return table;
}

}  // namespace bench
