#include "common/target.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <regex>
#include <stdexcept>

#include "text/text.hpp"

namespace bench {

Target::Target(std::string given) : text{std::move(given)} {
  static const std::regex form{R"((\w+)/(.+)([<>])=(\d{1,9}(\.\d{1,9})?))"};
  constexpr std::size_t longest = 1000;
  std::smatch parts;
  const auto* found = text.size() <= longest && std::regex_match(text, parts, form)
                          ? std::ranges::find(metrics, parts.str(1), &Metric::word)
                          : metrics.end();
  if (found == metrics.end()) {
    throw std::invalid_argument{hearth::detail::text::quote(text) +
                                " is not like throughput/threads>=1.3, with throughput, p50, p99 "
                                "or cpu before the rival's name"};
  }
  metric = *found;
  rival = parts[2];
  is_ceiling = parts[3] == "<";
  bound = std::stod(parts[4]);
}

std::string_view Target::outcome(const Comparison& comparison) const {
  if (comparison.skipped.contains(rival)) return not_shown;
  const auto other = std::ranges::find(comparison.series, rival, &Series::name);
  if (other == comparison.series.end())
    throw std::invalid_argument{"a target names " + rival + ", which is no contender"};
  const std::optional<Ratio> ratio = ratio_of(comparison.series.front(), *other, metric);
  if (!ratio || !ratio->interval) return not_shown;
  const auto holds = [this](double end) { return is_ceiling ? end <= bound : end >= bound; };
  if (holds(ratio->interval->low) != holds(ratio->interval->high)) return not_shown;
  return holds(ratio->median) ? "met" : "missed";
}

std::string Target::sentence(const Comparison& comparison) const {
  return fmt::format("The target of at {} {} times the {} of {} is {}.",
                     is_ceiling ? "most" : "least", bound, metric.name, rival, outcome(comparison));
}

}  // namespace bench
