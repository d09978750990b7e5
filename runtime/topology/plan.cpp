#include "topology/plan.hpp"

#include <algorithm>
#include <cmath>
#include <hearth/options.hpp>
#include <map>
#include <numeric>
#include <span>
#include <sstream>
#include <stdexcept>
#include <tuple>

namespace hearth::detail {
namespace {

// A core each before any core gets a second worker; within that, one LLC at a time, beginning with
// the one that has the fastest and then the most cores.
std::vector<HardwareThread> choose(std::span<const HardwareThread> threads, unsigned count) {
  struct LlcMerit {
    unsigned speed = 0;
    unsigned cores = 0;
    std::size_t first = 0;
  };
  std::map<unsigned, LlcMerit> llcs;
  std::vector<unsigned> rank_in_core(threads.size());
  for (std::size_t i = 0; i < threads.size(); ++i) {
    if (i > 0 && threads[i].core == threads[i - 1].core) rank_in_core[i] = rank_in_core[i - 1] + 1;
    LlcMerit& llc = llcs.try_emplace(threads[i].llc, LlcMerit{.first = i}).first->second;
    llc.speed = std::max(llc.speed, threads[i].speed);
    if (rank_in_core[i] == 0) ++llc.cores;
  }
  std::vector<std::size_t> order(threads.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](std::size_t i) {
    const LlcMerit& llc = llcs.at(threads[i].llc);
    return std::tuple{rank_in_core[i], ~llc.speed, ~llc.cores, llc.first, ~threads[i].speed, i};
  });
  order.resize(count);
  std::ranges::sort(order);
  std::vector<HardwareThread> chosen;
  chosen.reserve(count);
  for (const std::size_t i : order) chosen.push_back(threads[i]);
  return chosen;
}

// The kernel moves unpinned workers as it likes, so they count as equal cores under one cache.
std::vector<HardwareThread> flatten(const HardwareThread& model, unsigned count) {
  std::vector<HardwareThread> threads;
  threads.reserve(count);
  for (unsigned i = 0; i < count; ++i) {
    threads.push_back(
        {.cpu = i, .core = i, .l2_bytes = model.l2_bytes, .llc_bytes = model.llc_bytes});
  }
  return threads;
}

unsigned allowed_by(unsigned cpus, std::optional<double> quota) noexcept {
  return static_cast<unsigned>(std::ceil(std::min<double>(quota.value_or(cpus), cpus)));
}

std::string why_usable(const Machine& machine) {
  const unsigned usable = machine.totals().threads;
  std::string why = "one for each hardware thread";
  const std::string of_all = " of " + std::to_string(machine.online_threads());
  if (machine.cpuset_threads() < machine.online_threads()) {
    why += "; the cpuset allows " + std::to_string(machine.cpuset_threads()) + of_all;
  }
  if (usable < machine.cpuset_threads()) {
    why += "; the affinity mask allows " + std::to_string(usable) + of_all;
  }
  return why;
}

}  // namespace

Plan plan_workers(const Machine& machine, const PlanRequest& request) {
  const unsigned usable = machine.totals().threads;
  const double quota = machine.is_real() ? request.quota.value_or(usable) : usable;
  Plan plan;
  unsigned count = usable;
  if (request.workers) {
    count = *request.workers;
    plan.why_this_many = "as set";
  } else if (quota < usable) {
    count = allowed_by(usable, quota);
    std::ostringstream why;
    why << "the CPU quota is " << quota;
    plan.why_this_many = why.str();
  } else {
    plan.why_this_many = why_usable(machine);
  }
  if (count > max_workers) {
    throw std::invalid_argument{"hearth: " + std::to_string(count) +
                                " workers are more than the limit of " +
                                std::to_string(max_workers)};
  }

  if (!machine.is_real()) {
    plan.why_unpinned = "the topology is injected";
  } else if (count > usable) {
    plan.why_unpinned = "more workers than hardware threads";
  } else if (quota < usable) {
    plan.why_unpinned = "under a CPU quota";
  } else if (!request.pin) {
    plan.why_unpinned = "pinning is off";
  }
  plan.allowed = machine.is_real() ? allowed_by(usable, request.quota) : 0;
  plan.pinned = plan.why_unpinned.empty();
  plan.follows_machine = plan.pinned || (!machine.is_real() && count <= usable);
  plan.threads = plan.follows_machine ? choose(machine.threads(), count)
                                      : flatten(machine.threads().front(), count);
  return plan;
}

std::vector<Duty> revise_plan(const Plan& plan, unsigned cpus,
                              const std::function<bool(unsigned)>& has_cpu,
                              std::optional<double> quota) {
  const unsigned allowed = allowed_by(cpus, quota);
  const bool may_pin = plan.pinned && quota.value_or(cpus) >= cpus;
  std::vector<Duty> duties(plan.threads.size(), Duty::surplus);
  std::size_t left = allowed < plan.allowed ? allowed : duties.size();
  for (const bool needs_own_cpu : {true, false}) {
    for (std::size_t w = 0; w < duties.size() && left > 0; ++w) {
      if (duties[w] != Duty::surplus) continue;
      if (needs_own_cpu && !(may_pin && has_cpu(plan.threads[w].cpu))) continue;
      duties[w] = needs_own_cpu ? Duty::pinned : Duty::unpinned;
      --left;
    }
  }
  return duties;
}

}  // namespace hearth::detail
