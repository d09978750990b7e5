#include "cli/output.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <stdexcept>

namespace bench {
namespace {

[[noreturn]] void cannot_write(const std::filesystem::path& file, int error) {
  throw std::runtime_error{"cannot write " + file.string() + ": " +
                           std::generic_category().message(error)};
}

void print_verdict_on(const Results& results, std::string_view rival,
                      std::string_view description) {
  std::vector<std::string> ahead;
  std::vector<std::string> level;
  std::vector<std::string> behind;
  for (const Comparison& comparison : results.comparisons) {
    const auto other = std::ranges::find(comparison.series, rival, &Series::name);
    if (other == comparison.series.end()) continue;
    const std::optional<Ratio> ratio = ratio_of(comparison.series.front(), *other);
    if (!ratio || !ratio->interval) continue;
    if (ratio->shows_no_difference()) {
      level.push_back(comparison.title());
    } else {
      (ratio->median > 1 ? ahead : behind)
          .push_back(fmt::format("{} ({:.2f}x)", comparison.title(), ratio->median));
    }
  }
  fmt::print("Against {}, {}:\n", rival, description);
  for (const auto& [words, list] :
       {std::pair{"faster on", ahead}, {"slower on", behind}, {"no difference shown on", level}}) {
    if (!list.empty()) fmt::print("  {} {}\n", words, fmt::join(list, ", "));
  }
}

}  // namespace

void print_table(const Table& table) {
  std::vector<std::size_t> widths(table.front().size());
  for (const Row& row : table) {
    for (std::size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  for (const Row& row : table) {
    fmt::print("  {:<{}}", row.front(), widths.front());
    for (std::size_t i = 1; i < row.size(); ++i) fmt::print("  {:>{}}", row[i], widths[i]);
    fmt::print("\n");
  }
  fmt::print("\n");
}

void print_tables(const Comparison& comparison, bool with_decisions) {
  print_table(figures_table(comparison));
  if (comparison.shape.parameters.rate && comparison.series.size() > 1) {
    print_table(costs_table(comparison));
  }
  print_table(locality_table(comparison));
  if (with_decisions) print_table(decisions_table(comparison));
}

void print_comparison(const Comparison& comparison, bool with_decisions) {
  const std::size_t rounds = comparison.series.front().rounds.size();
  fmt::print("{}: {}; medians of {} round{}\n", comparison.title(), comparison.runtime, rounds,
             rounds == 1 ? "" : "s");
  if (!comparison.walks.empty()) fmt::print("  {}\n", describe_walks(comparison));
  for (const auto& [peer, why] : comparison.skipped) fmt::print("  skipped {}: {}\n", peer, why);
  print_tables(comparison, with_decisions);
}

void print_legend() {
  fmt::print(
      "More requests/s and a lower p99 are better; \"moved\" is the share of wakeups that left the "
      "fiber's warm cache for another worker.\n");
}

void print_verdict(const Results& results) {
  fmt::print("\nThe default policy on this machine\n");
  print_verdict_on(results, "previous-first", "which moves a fiber whenever its worker is busy");
  print_verdict_on(results, "never-migrate", "which is thread-per-core");
}

void check_writable(const std::filesystem::path& file) {
  if (is_directory(file)) cannot_write(file, EISDIR);
  const std::filesystem::path target = exists(file) ? file : absolute(file).parent_path();
  if (::access(target.c_str(), W_OK) != 0) cannot_write(file, errno);
}

void write_file(const std::filesystem::path& file, const std::string& text) {
  std::ofstream out{file, std::ios::binary};
  out << text << std::flush;
  if (!out) cannot_write(file, errno);
}

}  // namespace bench
