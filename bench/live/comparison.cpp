#include "live/comparison.hpp"

#include <algorithm>
#include <hearth/runtime.hpp>

namespace bench {
namespace {

std::string without_policy(std::string description) {
  const std::size_t begin = description.find("; policy ");
  return description.erase(begin, description.find(';', begin + 1) - begin);
}

}  // namespace

Figures Series::summary() const {
  const auto middle = [this](auto figure) {
    std::vector<Figures> sorted = rounds;
    std::ranges::sort(sorted, {}, figure);
    return sorted[sorted.size() / 2];
  };
  return {.throughput = middle(&Figures::throughput).throughput,
          .background = middle(&Figures::background).background,
          .p50 = middle(&Figures::p50).p50,
          .p99 = middle(&Figures::p99).p99,
          .longest_pause = middle(&Figures::longest_pause).longest_pause,
          .cpu_per_request = middle(&Figures::cpu_per_request).cpu_per_request,
          .stats = middle([](const Figures& round) { return round.stats.moved_share(); }).stats};
}

Comparison compare(const Workload& workload, const Experiment& experiment,
                   const std::function<void(unsigned)>& after_round) {
  const Arithmetic arithmetic;
  hearth::Runtime probe{experiment.options};
  Comparison result;
  result.workload = workload.name;
  result.runtime = without_policy(probe.describe());
  Shape& shape = result.shape;
  shape.parameters = experiment.parameters;
  shape.workers = probe.workers();
  shape.state = experiment.parameters.state.value_or(l2_bytes(probe) / 4);
  shape.run = measure_walk(probe, shape.state).warm;
  for (const hearth::Policy& policy : experiment.policies) {
    result.series.push_back({policy.to_string(), {}});
  }

  hearth::Options options = experiment.options;
  for (unsigned round = 0; round < experiment.rounds; ++round) {
    result.walks.push_back(measure_walk(probe, shape.state));
    Shape seeded = shape;
    seeded.parameters.seed += round;
    for (std::size_t turn = 0; turn < experiment.policies.size(); ++turn) {
      const std::size_t which = (round + turn) % experiment.policies.size();
      options.policy = experiment.policies[which];
      result.series[which].rounds.push_back(
          run_trial(workload, seeded, arithmetic, options, experiment.timing));
    }
    after_round(round + 1);
  }
  return result;
}

}  // namespace bench
