#include <algorithm>
#include <span>

#include "sim/kernel/system.hpp"

namespace bench::sim::kernel {
namespace {

using Domain = std::span<RunQueue* const>;

RunQueue* busiest_of(Domain domain) noexcept {
  RunQueue* busiest = std::ranges::max(domain, {}, &RunQueue::tasks);
  return busiest->tasks() > 1 ? busiest : nullptr;
}

bool pull_from(Domain domain, RunQueue& cpu) {
  RunQueue* busiest = busiest_of(domain);
  if (busiest == nullptr) return false;
  Task& task = *busiest->waiting.back();
  busiest->waiting.pop_back();
  migrate(task, cpu);
  cpu.waiting.push_back(&task);
  return true;
}

void balance_llc(RunQueue& cpu) {
  if (cpu.balance_failures > cache_nice_tries) {
    pull_from(cpu.llc->cpus, cpu);
    cpu.balance_failures = 0;
  } else {
    cpu.balance_failures = busiest_of(cpu.llc->cpus) == nullptr ? 0 : cpu.balance_failures + 1;
  }
}

// A core's first idle thread balances for it, or else its first.
bool acts_for_core(const RunQueue& cpu) noexcept {
  const auto idle = std::ranges::find_if(cpu.core, &RunQueue::is_idle);
  return &cpu == (idle == cpu.core.end() ? cpu.core.front() : *idle);
}

}  // namespace

Duration balance_newly_idle(RunQueue& cpu, const Costs& costs) {
  const auto cost = [&](Domain domain) {
    return balance_setup + (std::ssize(domain) * costs.line_transfer);
  };
  const Duration core = cost(cpu.core);
  const Duration both = core + cost(cpu.llc->cpus);
  if (cpu.idle_average < core) return {};
  if (pull_from(cpu.core, cpu) || cpu.idle_average < both) return core;
  if (cpu.balance_failures > cache_nice_tries) balance_llc(cpu);
  return both;
}

void balance_at_tick(RunQueue& cpu, const Features& features, Instant now) {
  const auto is_due = [&](Domain domain, Instant& last) {
    const Duration interval = balance_per_cpu * std::ssize(domain);
    if (now < last + (interval * (cpu.is_idle ? 1 : busy_factor))) return false;
    last = now;
    return true;
  };
  const bool pulls = features.tick_balance && cpu.is_idle;
  if (is_due(cpu.core, cpu.core_balanced_at) && pulls && pull_from(cpu.core, cpu)) return;
  if (!is_due(cpu.llc->cpus, cpu.llc_balanced_at) || !acts_for_core(cpu)) return;
  if (features.scan_limit) cpu.llc->scan_limit = scan_limit_for(*cpu.llc);
  if (pulls) balance_llc(cpu);
}

std::size_t scan_limit_for(const Llc& llc) noexcept {
  double util = 0;
  for (const RunQueue* cpu : llc.cpus) {
    util += std::min(cpu->util, 1.0);
  }
  const auto size = static_cast<double>(llc.cpus.size());
  const double fullness = std::min(1.0, llc_imbalance * util / size);
  return static_cast<std::size_t>(size * (1 - (fullness * fullness)));
}

}  // namespace bench::sim::kernel
