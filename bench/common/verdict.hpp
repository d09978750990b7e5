// What the rounds show of one contender against another, metric by metric.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/results.hpp"
#include "common/statistics.hpp"

namespace bench {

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

}  // namespace bench
