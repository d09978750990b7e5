#include "cli/csv.hpp"

#include <fmt/format.h>

#include <iomanip>
#include <sstream>

#include "cli/json.hpp"
#include "observe/counters.hpp"

namespace bench {
namespace {

std::string cell(double value) { return fmt::format("{}", value); }
std::string cell(Duration value) { return std::to_string(value.count()); }
std::string cell(const std::optional<double>& value) { return value ? cell(*value) : ""; }

// A spreadsheet would take a name that begins with one of these for a formula.
std::string cell(const std::string& name) {
  std::string text = (name.find_first_of("=+-@\t\r") == 0 ? "'" : "") + name;
  if (text.find_first_of(",\"\r\n") == std::string::npos) return text;
  std::ostringstream field;
  field << std::quoted(text, '"', '"');
  return field.str();
}

std::string heading() {
  std::string line =
      "workload,sweep_parameter,sweep_value,workers,contender,round,walk_warm_ns,walk_moved_ns";
  const Figures none;
  for_each_figure(
      none, [&](const char* name, const auto& /*value*/) { line += fmt::format(",{}", name); });
  line += ",moved_share";
  for (const auto& count : hearth::detail::counts_in(none.stats)) {
    line += fmt::format(",{}{}{}", count.group, count.group.empty() ? "" : "_", count.name);
  }
  return line + "\n";
}

std::string row(const Comparison& comparison, const Series& series, std::size_t round) {
  const auto& point = comparison.point;
  const bool has_walk = round < comparison.walks.size();
  const Figures& figures = series.rounds[round];
  std::string line = fmt::format("{},{},{},{},{},{},{},{}", cell(comparison.workload),
                                 point ? point->parameter : "", point ? cell(point->value) : "",
                                 comparison.shape.workers, cell(series.name), round + 1,
                                 has_walk ? cell(comparison.walks[round].warm) : "",
                                 has_walk ? cell(comparison.walks[round].moved) : "");
  for_each_figure(figures,
                  [&](const char* /*name*/, const auto& value) { line += ',' + cell(value); });
  line += series.has_counters ? ',' + cell(figures.stats.moved_share()) : ",";
  for (const auto& count : hearth::detail::counts_in(figures.stats)) {
    line += series.has_counters ? fmt::format(",{}", *count.value) : ",";
  }
  return line + "\n";
}

}  // namespace

std::string to_csv(const Results& results) {
  std::string text = heading();
  for (const Comparison& comparison : results.comparisons) {
    for (const Series& series : comparison.series) {
      for (std::size_t round = 0; round < series.rounds.size(); ++round)
        text += row(comparison, series, round);
    }
  }
  return text;
}

}  // namespace bench
