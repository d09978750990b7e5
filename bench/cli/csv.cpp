// Results as CSV.
#include <fmt/format.h>

#include <iomanip>
#include <ranges>
#include <sstream>

#include "cli/result_files.hpp"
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

// Each column's name, and its cell in one round's row.
std::vector<std::pair<std::string, std::string>> columns_of(const Comparison& comparison,
                                                            const Series& series,
                                                            std::size_t round) {
  const auto& point = comparison.point;
  const bool has_walk = round < comparison.walks.size();
  std::vector<std::pair<std::string, std::string>> columns{
      {"workload", cell(comparison.workload)},
      {"sweep_parameter", point ? point->parameter : ""},
      {"sweep_value", point ? cell(point->value) : ""},
      {"workers", cell(comparison.shape.workers)},
      {"contender", cell(series.name)},
      {"round", std::to_string(round + 1)},
      {"walk_warm_ns", has_walk ? cell(comparison.walks[round].warm) : ""},
      {"walk_moved_ns", has_walk ? cell(comparison.walks[round].moved) : ""}};
  const Figures& figures = series.rounds[round];
  for_each_figure(
      [&](const char* name, auto figure) { columns.emplace_back(name, cell(figures.*figure)); });
  columns.emplace_back("moved_share", series.has_counters ? cell(figures.stats.moved_share()) : "");
  for (const auto& [group, name, value] : hearth::detail::counts_in(figures.stats)) {
    columns.emplace_back(fmt::format("{}{}{}", group, group.empty() ? "" : "_", name),
                         series.has_counters ? std::to_string(*value) : "");
  }
  return columns;
}

std::string line_of(const auto& cells) { return fmt::format("{}\n", fmt::join(cells, ",")); }

}  // namespace

std::string to_csv(const Results& results) {
  std::string text = line_of(columns_of({}, {"", false, {Figures{}}}, 0) | std::views::keys);
  for (const Comparison& comparison : results.comparisons) {
    for (const Series& series : comparison.series) {
      for (std::size_t round = 0; round < series.rounds.size(); ++round)
        text += line_of(columns_of(comparison, series, round) | std::views::values);
    }
  }
  return text;
}

}  // namespace bench
