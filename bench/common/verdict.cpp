#include "common/verdict.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <boost/math/distributions/binomial.hpp>
#include <regex>
#include <stdexcept>

#include "text/text.hpp"

namespace bench {

double median(std::vector<double> values) {
  if (values.empty()) return 0;
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

// The number of values below the true median is binomial. Each end gives up as many as it can while
// its tail stays within half of the error.
std::optional<Interval> median_interval(std::vector<double> values, double error) {
  const boost::math::binomial below{static_cast<double>(values.size())};
  std::size_t rank = 0;
  while (cdf(below, rank) <= error / 2) ++rank;
  if (rank == 0) return std::nullopt;
  std::ranges::sort(values);
  return Interval{values[rank - 1], values[values.size() - rank]};
}

using Outcome = Ratio::Outcome;

Ratio::Outcome Ratio::outcome() const noexcept {
  constexpr double margin = 1.05;
  if (!interval) return Outcome::not_shown;
  if (interval->low >= 1 / margin && interval->high <= margin) return Outcome::level;
  if (interval->low <= 1 && interval->high >= 1) return Outcome::not_shown;
  return (median > 1) == metric.more_is_better ? Outcome::better : Outcome::worse;
}

std::optional<Ratio> ratio_of(const Series& first, const Series& other, const Metric& metric,
                              double error) {
  std::vector<double> ratios;
  for (std::size_t i = 0; i < std::min(first.rounds.size(), other.rounds.size()); ++i) {
    const double own = metric.of(first.rounds[i]);
    const double base = metric.of(other.rounds[i]);
    if (first.rounds[i].throughput == 0 && other.rounds[i].throughput == 0) continue;
    constexpr double cost_of_no_answer = 1e6;
    if (base > 0 && (own > 0 || metric.more_is_better)) {
      ratios.push_back(own / base);
    } else if (base > 0 && first.rounds[i].throughput == 0) {
      ratios.push_back(cost_of_no_answer);
    }
  }
  if (ratios.empty()) return std::nullopt;
  return Ratio{metric, median(ratios), median_interval(ratios, error)};
}

Verdict::Verdict(const Series& first, const Series& other, double error) {
  for (const Metric& metric : metrics) {
    if (const auto ratio = ratio_of(first, other, metric, error)) ratios.push_back(*ratio);
  }
}

Verdict::Standing Verdict::standing() const {
  const auto has = [&](Outcome wanted) {
    return std::ranges::count(ratios, wanted, &Ratio::outcome) != 0;
  };
  if (has(Outcome::worse)) return has(Outcome::better) ? Standing::mixed : Standing::behind;
  if (has(Outcome::better)) return Standing::ahead;
  return has(Outcome::not_shown) || ratios.empty() ? Standing::not_shown : Standing::level;
}

std::string Verdict::in_words() const {
  if (ratios.empty()) return "there are no figures to compare";
  std::vector<std::string> clauses;
  for (const auto& [outcome, words] : {std::pair{Outcome::better, "better in"},
                                       {Outcome::worse, "worse in"},
                                       {Outcome::level, "within 5% in"},
                                       {Outcome::not_shown, "undecided in"}}) {
    std::vector<std::string> names;
    for (const Ratio& ratio : ratios) {
      if (ratio.outcome() == outcome) names.emplace_back(ratio.metric.name);
    }
    if (!names.empty()) clauses.push_back(fmt::format("{} {}", words, listed(names)));
  }
  return fmt::format("{}", fmt::join(clauses, "; "));
}

std::string_view name_of(Outcome outcome) noexcept {
  constexpr std::array names{"better", "worse", "level", "not shown"};
  return names[static_cast<std::size_t>(outcome)];
}

std::string_view name_of(Verdict::Standing standing) noexcept {
  constexpr std::array names{"ahead", "behind", "mixed", "level", "not shown"};
  return names[static_cast<std::size_t>(standing)];
}

std::string verdict_sentence(const Series& first, const Series& other) {
  const Verdict verdict{first, other};
  if (!verdict.ratios.empty() && !verdict.ratios.front().interval) {
    std::vector<std::string> multiples;
    multiples.reserve(verdict.ratios.size());
    for (const Ratio& ratio : verdict.ratios)
      multiples.push_back(fmt::format("{:.2f} times the {}", ratio.median, ratio.metric.name));
    return fmt::format("Against {}, {} had {}. An interval takes 6 rounds.", other.name, first.name,
                       listed(multiples));
  }
  if (verdict.standing() == Verdict::Standing::not_shown)
    return fmt::format("Against {}, no difference is shown: {}.", other.name, verdict.in_words());
  return fmt::format("Against {}, {} is {}: {}.", other.name, first.name,
                     name_of(verdict.standing()), verdict.in_words());
}

std::string listed(const std::vector<std::string>& items) {
  if (items.size() < 2) return items.empty() ? "" : items.front();
  return fmt::format("{} and {}", fmt::join(items.begin(), items.end() - 1, ", "), items.back());
}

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
  const std::span rivals = std::span{comparison.series}.subspan(1);
  const auto other = std::ranges::find(rivals, rival, &Series::name);
  if (other == rivals.end()) {
    std::vector<std::string> names;
    for (const Series& each : rivals) names.push_back(each.name);
    throw std::invalid_argument{"the target " + text + " names no rival" +
                                (names.empty() ? "" : "; there are " + listed(names))};
  }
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
