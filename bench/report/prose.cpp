#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <regex>

#include "common/verdict.hpp"
#include "report/text.hpp"
#include "text/text.hpp"

namespace bench {

std::vector<std::string> summary_of(std::span<const Comparison> comparisons) {
  using Standing = Verdict::Standing;
  std::map<std::pair<std::string, std::string>, std::map<Standing, std::vector<std::string>>> pairs;
  for (const Comparison& comparison : comparisons) {
    const Series& first = comparison.series.front();
    for (const Series& other : std::span{comparison.series}.subspan(1)) {
      pairs[{other.name, first.name}][Verdict{first, other}.standing()].push_back(
          fmt::format("\"{}\"", comparison.title()));
    }
  }
  std::vector<std::string> sentences;
  for (const auto& [names, standings] : pairs) {
    std::vector<std::string> clauses;
    for (const auto& [standing, titles] : standings) {
      clauses.push_back(
          standing == Standing::not_shown
              ? "no difference is shown on " + listed(titles)
              : fmt::format("{} is {} on {}", names.second, name_of(standing), listed(titles)));
    }
    sentences.push_back(fmt::format("Against {}, {}.", names.first, fmt::join(clauses, "; ")));
  }
  return sentences;
}

std::vector<std::string> verdicts_on(const Comparison& comparison) {
  std::vector<std::string> sentences;
  for (const Series& other : std::span{comparison.series}.subspan(1))
    sentences.push_back(verdict_sentence(comparison.series.front(), other));
  for (const std::string& target : comparison.targets)
    sentences.push_back(Target{target}.sentence(comparison));
  return sentences;
}

std::vector<double> move_costs(const Comparison& comparison) {
  std::vector<double> ratios;
  ratios.reserve(comparison.walks.size());
  for (const WalkCost& walk : comparison.walks)
    ratios.push_back(nanos(walk.moved) / std::max(1.0, nanos(walk.warm)));
  return ratios;
}

std::string describe_walks(const Comparison& comparison) {
  if (comparison.walks.empty()) return {};
  if (comparison.shape.workers == 1 && !comparison.workload.starts_with("serve"))
    return "With one worker, no fiber can move.";
  std::vector<double> warm;
  warm.reserve(comparison.walks.size());
  for (const WalkCost& walk : comparison.walks) warm.push_back(nanos(walk.warm));
  const std::vector<double> ratios = move_costs(comparison);
  const auto [least, most] = std::ranges::minmax(ratios);
  return fmt::format(
      "Walking {} took {} in place, and {:.1f} times that after a move ({:.1f} to {:.1f}).",
      format_size(comparison.shape.state), format_duration(from_nanos(median(warm))),
      median(ratios), least, most);
}

std::string describe_versions(const Comparison& comparison) {
  std::vector<std::string> versions;
  for (const Series& series : comparison.series) {
    if (!series.version.empty() && std::ranges::count(versions, series.version) == 0)
      versions.push_back(series.version);
  }
  return versions.empty() ? "" : "The peers use " + listed(versions) + ".";
}

std::string printable(std::string_view text) {
  std::string shown;
  while (!text.empty()) {
    const std::size_t length = hearth::detail::text::printable_length(text);
    const std::string_view stand_in = text.front() == '\t' ? " " : "\uFFFD";
    shown += length != 0 ? text.substr(0, length) : stand_in;
    text.remove_prefix(std::max<std::size_t>(length, 1));
  }
  return shown;
}

// A carriage return ends a line too, as in a progress meter.
void for_each_line(std::istream&& text, const std::function<void(const std::string&)>& visit) {
  static const std::regex colour{"\x1b\\[[0-9;]*m"};
  constexpr std::size_t longest = 8192;  // std::regex takes stack for each character
  std::string line;
  const auto plain = [&] {
    return line.find('\x1b') == std::string::npos ? line : std::regex_replace(line, colour, "");
  };
  for (std::istreambuf_iterator<char> next{text}, end; next != end; ++next) {
    if (*next == '\n' || *next == '\r') {
      visit(plain());
      line.clear();
    } else if (line.size() < longest) {
      line += *next;
    }
  }
  if (!line.empty()) visit(plain());
}

std::vector<std::string> wrapped(std::string_view text, std::size_t width) {
  std::vector<std::string> lines;
  std::istringstream words{std::string{text}};
  for (std::string word; words >> word;) {
    if (lines.empty() || lines.back().size() + word.size() >= width) {
      lines.push_back(word);
    } else {
      lines.back() += ' ' + word;
    }
  }
  return lines;
}

}  // namespace bench
