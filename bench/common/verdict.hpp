// What the rounds show of one contender against another, metric by metric.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/results.hpp"

namespace bench {

// --- Summaries of a few noisy rounds ---

struct Interval {
  double low;
  double high;
};

// Zero if there are no values.
double median(std::vector<double> values);

// How often an interval may miss the true median.
inline constexpr double usual_error = 0.05;

// A confidence interval for the median, from order statistics, so it assumes nothing about the
// noise. At the usual error it needs six values.
std::optional<Interval> median_interval(std::vector<double> values, double error = usual_error);

// --- Ratios and verdicts ---

struct Metric {
  std::string_view name;
  std::string_view word;  // in a target
  std::string_view key;   // in a result file
  double (*of)(const Figures&);
  bool more_is_better = false;
};

// In a round with no answer, every request has waited for as long as the round lasted.
template <Duration Figures::* Quantile>
double latency_of(const Figures& figures) {
  return nanos(figures.throughput > 0 ? figures.*Quantile : figures.longest_pause);
}

inline constexpr Metric throughput_metric{"throughput", "throughput", "throughput",
                                          [](const Figures& f) { return f.throughput; }, true};
inline constexpr Metric p99_metric{"p99 latency", "p99", "p99_ns", latency_of<&Figures::p99>};
inline constexpr Metric cpu_metric{"CPU a request", "cpu", "cpu_per_request_ns",
                                   [](const Figures& f) { return nanos(f.cpu_per_request); }};
inline constexpr auto metrics = std::to_array<Metric>({
    throughput_metric,
    {"p50 latency", "p50", "p50_ns", latency_of<&Figures::p50>},
    p99_metric,
    cpu_metric,
    {"background work", "background", "background", [](const Figures& f) { return f.background; },
     true},
    {"memory a task", "memory", "bytes_per_task",
     [](const Figures& f) { return f.bytes_per_task.value_or(0); }},
});

// How many times the other's figure the first's was, round by round.
struct Ratio {
  // `level` is an interval within 5% of 1, and `not_shown` a wider one that holds 1, or none.
  enum class Outcome : std::uint8_t { better, worse, level, not_shown };

  [[nodiscard]] Outcome outcome() const noexcept;

  Metric metric;
  double median;
  std::optional<Interval> interval;
};

// Nothing if `other` has no such figure.
std::optional<Ratio> ratio_of(const Series& first, const Series& other, const Metric& metric,
                              double error = usual_error);

struct Verdict {
  enum class Standing : std::uint8_t { ahead, behind, mixed, level, not_shown };

  Verdict(const Series& first, const Series& other, double error = usual_error);

  // Ahead is better in some metric and worse in none, and mixed is both.
  [[nodiscard]] Standing standing() const;

  // Such as "better in throughput; worse in p50 latency and p99 latency".
  [[nodiscard]] std::string in_words() const;

  std::vector<Ratio> ratios;
};

std::string_view name_of(Ratio::Outcome outcome) noexcept;
std::string_view name_of(Verdict::Standing standing) noexcept;

// Such as "Against threads, default is mixed: better in throughput; worse in p99 latency."
std::string verdict_sentence(const Series& first, const Series& other);

// "a", "a and b", "a, b and c".
std::string listed(const std::vector<std::string>& items);

// A bound on the first contender's figure over a rival's.
class Target {
 public:
  // Such as "throughput/threads>=1.3" or "p99/threads<=1". Throws std::invalid_argument.
  explicit Target(std::string given);

  // It is "met" or "missed" only if the whole interval lies on one side, and else "not shown".
  // Throws std::invalid_argument if there is no such rival.
  [[nodiscard]] std::string_view outcome(const Comparison& comparison) const;

  [[nodiscard]] std::string sentence(const Comparison& comparison) const;

  static constexpr std::string_view not_shown = "not shown";

  std::string text;
  Metric metric;
  std::string rival;
  bool is_ceiling;
  double bound;
};

}  // namespace bench
