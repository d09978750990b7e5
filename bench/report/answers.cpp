#include "report/answers.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "common/verdict.hpp"
#include "report/text.hpp"

namespace bench {
namespace {

std::optional<Ratio> throughput_over(const Comparison& comparison, std::size_t rival) {
  if (rival >= comparison.series.size()) return std::nullopt;
  return ratio_of(comparison.series.front(), comparison.series[rival], throughput_metric,
                  error_at_each_look);
}

std::string times(const Ratio& ratio) {
  if (!ratio.interval) return fmt::format("{:.2f} times", ratio.median);
  return fmt::format("{:.2f} times ({:.2f} to {:.2f})", ratio.median, ratio.interval->low,
                     ratio.interval->high);
}

std::string_view describe_rival(const std::string& name) {
  if (name == "previous-first") return "moving a fiber whenever its worker is busy";
  if (name == "pthreads") return "a real thread for each handler";
  return name == "threads" ? "a thread for each connection" : "a bare epoll loop";
}

// The throughput over each rival's, and whatever else is shown to be worse.
std::string ratios_in_words(const Comparison& comparison) {
  std::vector<std::string> gains;
  std::string losses;
  for (std::size_t rival = 1; rival < comparison.series.size(); ++rival) {
    const Series& other = comparison.series[rival];
    std::vector<std::string> worse;
    for (const Ratio& ratio :
         Verdict{comparison.series.front(), other, error_at_each_look}.ratios) {
      if (ratio.metric.key == throughput_metric.key) {
        gains.push_back(
            fmt::format("{} the throughput of {}", times(ratio), describe_rival(other.name)));
      } else if (ratio.outcome() == Ratio::Outcome::worse) {
        worse.push_back(fmt::format("{} ({:.2f} times)", ratio.metric.name, ratio.median));
      }
    }
    if (worse.empty()) continue;
    losses +=
        fmt::format(" It was worse than {} in {}.", describe_rival(other.name), listed(worse));
  }
  return fmt::format("hearth had {}.{}", fmt::join(gains, ", and "), losses);
}

std::string why_unanswered(const Comparison& comparison) {
  const std::vector<Figures>& rounds = comparison.series.front().rounds;
  const std::optional<Ratio> ratio = throughput_over(comparison, 1);
  if (!ratio) return "No answer: its rival did not run.";
  const std::string count = fmt::format("{} round{}", rounds.size(), rounds.size() == 1 ? "" : "s");
  if (rounds.size() < first_look)
    return fmt::format("No answer: there was time for only {}.", count);
  if (ratio->interval && ratio->interval->high < 1.2 * ratio->interval->low)
    return fmt::format("No difference is shown in {}.", count);
  const auto [least, most] = std::ranges::minmax(rounds, {}, &Figures::throughput);
  return fmt::format(
      "This machine is too noisy to tell: in {} rounds the same code made from {} to {} requests a "
      "second. {}",
      rounds.size(), format_rate(least.throughput), format_rate(most.throughput),
      comparison.warnings.empty()
          ? "No competing process was detected. The usual causes are then a virtual machine's "
            "host, and changes of clock speed."
          : comparison.warnings.front());
}

std::string answer_to(const Comparison& comparison, std::string_view better, std::string_view worse,
                      std::string_view level) {
  const std::optional<Ratio> ratio = throughput_over(comparison, 1);
  if (!ratio || !ratio->interval) return why_unanswered(comparison);
  const Ratio::Outcome outcome = ratio->outcome();
  const std::array openings{std::string{better}, std::string{worse}, std::string{level},
                            why_unanswered(comparison)};
  return openings[static_cast<std::size_t>(outcome)] + ' ' + ratios_in_words(comparison);
}

const Series& threads_in(const Comparison& comparison) {
  return *std::ranges::find(comparison.series, kernel_threads, &Series::name);
}

std::optional<Ratio> over_threads(const Comparison& comparison, const Metric& metric) {
  return ratio_of(comparison.series.front(), threads_in(comparison), metric);
}

}  // namespace

bool is_answered(const Comparison& comparison) {
  const std::optional<Ratio> ratio = throughput_over(comparison, 1);
  return ratio && ratio->outcome() != Ratio::Outcome::not_shown;
}

std::string answer_on_placement(const Comparison& comparison) {
  if (comparison.shape.workers == 1)
    return "With one worker no fiber can move, so placement needs a machine with more CPUs.";
  const std::string answer = answer_to(comparison, "Keeping fibers on warm workers pays here.",
                                       "Keeping fibers on warm workers loses here.",
                                       "Keeping fibers on warm workers changes under 5% here.");
  return fmt::format("{} A handler's work took {:.1f} times as long after a move.", answer,
                     median(move_costs(comparison)));
}

std::string answer_on_serving(const Comparison& comparison) {
  return answer_to(comparison, "hearth's server answers more than threads do.",
                   "hearth's server answers less than threads do.",
                   "hearth's server answers within 5% of what threads do.");
}

bool gains_on_threads(const Comparison& comparison) {
  const std::optional<Ratio> ratio = over_threads(comparison, throughput_metric);
  return ratio && ratio->outcome() == Ratio::Outcome::better;
}

std::string answer_on_trying(const Comparison& comparison) {
  constexpr std::array openings{
      "hearth-run makes it faster.", "hearth-run makes it slower.",
      "hearth-run changes its speed by under 5%.",
      "No gain in throughput is shown. More or longer rounds may decide."};
  const std::optional<Ratio> ratio = over_threads(comparison, throughput_metric);
  if (!ratio) return "There are no figures to compare.";
  const char* opening =
      ratio->interval ? openings[static_cast<std::size_t>(ratio->outcome())]
                      : "No gain in throughput is shown, since there were too few rounds to judge.";
  std::string answer =
      fmt::format("{} It had {} the throughput of kernel threads", opening, times(*ratio));
  if (const std::optional<Ratio> cpu = over_threads(comparison, cpu_metric))
    answer += fmt::format(", on {} the CPU time a request", times(*cpu));
  answer += ratio->interval ? ". These are medians of paired rounds, with 95% intervals." : ".";
  if (const auto p99 = over_threads(comparison, p99_metric);
      p99 && p99->outcome() == Ratio::Outcome::worse)
    answer += fmt::format(" Its p99 latency was worse, at {} theirs.", times(*p99));
  if (const double cpus = threads_in(comparison).summary().cpus;
      cpus < 0.5 && comparison.warnings.empty()) {
    answer += fmt::format(
        " On threads it kept only {:.2f} of a CPU busy, so something else limits it, such as its "
        "load or a disk.",
        cpus);
  }
  return answer;
}

}  // namespace bench
