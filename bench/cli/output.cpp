#include "cli/output.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <stdexcept>

#include "report/text.hpp"

namespace bench {
namespace {

[[noreturn]] void cannot_write(const std::filesystem::path& file, int error) {
  throw std::runtime_error{"cannot write " + file.string() + ": " +
                           std::generic_category().message(error)};
}

}  // namespace

void print_table(const Table& table) {
  if (table.size() < 2) return;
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

void print_paragraph(std::string_view lead, const std::string& text, std::FILE* to) {
  fmt::print(to, "{}{}\n", lead,
             fmt::join(wrapped(text, 100 - lead.size()), '\n' + std::string(lead.size(), ' ')));
}

void print_heading(const Comparison& comparison) {
  const std::size_t rounds = comparison.series.front().rounds.size();
  fmt::print("{}: {}; medians of {} round{}\n", printable(comparison.title()), comparison.runtime,
             rounds, rounds == 1 ? "" : "s");
  for (const std::string& note : {describe_walks(comparison), describe_versions(comparison)}) {
    if (!note.empty()) fmt::print("  {}\n", note);
  }
  for (const auto& [peer, why] : comparison.skipped) fmt::print("  skipped {}: {}\n", peer, why);
}

void print_tables(const Comparison& comparison, bool with_decisions) {
  print_table(figures_table(comparison));
  print_table(ratios_table(comparison));
  print_table(locality_table(comparison));
  if (with_decisions) print_table(decisions_table(comparison));
}

void print_comparison(const Comparison& comparison, bool with_decisions) {
  print_tables(comparison, with_decisions);
  for (const std::string& sentence : verdicts_on(comparison))
    print_paragraph("  ", printable(sentence));
  if (comparison.series.size() > 1) fmt::print("\n");
}

void print_warnings(const Comparison& comparison, std::FILE* to) {
  for (const std::string& warning : comparison.warnings)
    print_paragraph("  Warning: ", warning, to);
  if (!comparison.warnings.empty()) fmt::print(to, "\n");
}

void print_conclusion(const Results& results) {
  print_paragraph("", std::string{legend});
  if (results.comparisons.size() < 2) return;
  for (const std::string& sentence : summary_of(results.comparisons)) {
    fmt::print("\n");
    print_paragraph("", sentence);
  }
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
