#include "live/conditions.hpp"

#include <fmt/format.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <fstream>
#include <sstream>

#include "api/settings.hpp"
#include "live/stage.hpp"
#include "os/cpu_quota.hpp"
#include "serve/cpus.hpp"

namespace bench {
namespace {

// This file is compiled as the runtime is.
#if defined(__OPTIMIZE__) && defined(NDEBUG) && !defined(HEARTH_SANITIZED)
constexpr bool built_for_debugging = false;
#else
constexpr bool built_for_debugging = true;
#endif

double seconds_used_by(int who) {
  rusage usage{};
  ::getrusage(who, &usage);
  return seconds(cpu_time_in(usage));
}

}  // namespace

// Time in interrupts is left out, since the benchmark's own packets cause most of it.
Surroundings::Reading Surroundings::read() {
  enum Column : std::uint8_t { user, nice, system, idle, iowait, irq, softirq, steal };
  const serve::Cpus own = serve::own_cpus();
  const auto ticks_a_second = static_cast<double>(::sysconf(_SC_CLK_TCK));
  Reading now{Clock::now(), -seconds_used_by(RUSAGE_SELF) - seconds_used_by(RUSAGE_CHILDREN), 0};
  std::ifstream table{"/proc/stat"};
  std::string line;
  std::getline(table, line);  // the sum of all
  while (std::getline(table, line) && line.starts_with("cpu")) {
    std::istringstream row{line.substr(3)};
    unsigned cpu = 0;
    std::array<double, steal + 1> ticks{};
    row >> cpu;
    for (double& count : ticks) row >> count;
    if (!std::ranges::binary_search(own, cpu)) continue;
    now.others += (ticks[user] + ticks[nice] + ticks[system]) / ticks_a_second;
    now.stolen += ticks[steal] / ticks_a_second;
  }
  return now;
}

Conditions Surroundings::so_far() const {
  const auto cpus = static_cast<unsigned>(serve::own_cpus().size());
  const Reading now = read();
  // The kernel counts in ticks of 10 ms, so a few on each CPU prove nothing.
  const auto in_cpus = [&](double used) {
    return used < 0.03 * cpus ? 0 : used / seconds(now.time - began_.time);
  };
  return {.cpus = cpus,
          .quota = hearth::detail::os::CpuQuota{}.read(),
          .others = in_cpus(now.others - began_.others),
          .stolen = in_cpus(now.stolen - began_.stolen),
          .is_debug_build = built_for_debugging,
          .is_checked = hearth::detail::settings_from({}).is_checked};
}

std::vector<std::string> warnings_about(const Conditions& conditions, unsigned workers) {
  std::vector<std::string> warnings;
  const double cpus = conditions.cpus;
  if (conditions.others > std::min(0.08 * cpus, 1.0)) {
    warnings.push_back(fmt::format(
        "Other processes used {:.0f}% of the CPUs. Stop them, or measure when they have ended.",
        100 * conditions.others / cpus));
  }
  if (conditions.stolen > 0.05 * cpus) {
    warnings.push_back(
        fmt::format("The hypervisor took the CPUs away for {:.0f}% of the time, which widens the "
                    "intervals and lengthens p99.",
                    100 * conditions.stolen / cpus));
  }
  if (workers > conditions.cpus) {
    warnings.push_back(
        fmt::format("There are more workers ({}) than CPUs ({}), so this measures the kernel's "
                    "scheduler. `hearth-bench simulate` models a larger machine.",
                    workers, conditions.cpus));
  }
  if (conditions.quota && *conditions.quota < cpus) {
    warnings.push_back(
        fmt::format("A cgroup quota allows {:.3g} of the {} CPUs, so workers are unpinned, and "
                    "are stopped whenever it runs out. Use a cpuset instead.",
                    *conditions.quota, conditions.cpus));
  }
  if (conditions.is_debug_build) {
    warnings.emplace_back(
        "This is a debug build, or has a sanitizer. Configure with -DCMAKE_BUILD_TYPE=Release.");
  }
  if (conditions.is_checked)
    warnings.emplace_back("HEARTH_CHECKED is on, so every wait moves its fiber. Unset it.");
  return warnings;
}

std::vector<std::string> shortfalls_in(const Comparison& comparison, Duration measured) {
  const double offered = comparison.shape.parameters.rate.value_or(0);
  if (offered == 0) return {};
  // Arrivals are random, so a round's count strays by about its square root.
  const double slack = std::max(0.05, 3 / std::sqrt(offered * seconds(measured)));
  std::vector<std::string> warnings;
  for (const Series& series : comparison.series) {
    const double answered = series.summary().throughput;
    if (answered >= offered * (1 - slack)) continue;
    warnings.push_back(
        fmt::format("The offered rate was not reached: {} answered {} of {} requests a second. It "
                    "or its client is overloaded, and its latency means nothing; lower --rate.",
                    series.name, format_rate(answered), format_rate(offered)));
  }
  return warnings;
}

}  // namespace bench
