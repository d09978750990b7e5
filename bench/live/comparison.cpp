#include "live/comparison.hpp"

#include <hearth/runtime.hpp>

#include "live/calibration.hpp"
#include "live/stage.hpp"
#include "live/trial.hpp"

namespace bench {
namespace {

std::string without_policy(std::string description) {
  const std::size_t begin = description.find("; policy ");
  return description.erase(begin, description.find(';', begin + 1) - begin);
}

Shape shape_on(hearth::Runtime& probe, const Parameters& parameters) {
  const std::size_t state = parameters.state.value_or(l2_bytes(probe) / 4);
  return {parameters, probe.workers(), state, measure_walk(probe, state).warm};
}

Figures run_by_hand(Job job, hearth::Options options, const Interrupt& interrupt) {
  if (!job.data) throw Unsupported{"this workload has nothing to place by hand"};
  job.data->by_hand = true;
  options.policy = hearth::Policy{};
  Migrations ignored;
  return run_trial(job, options, interrupt, ignored);
}

}  // namespace

Shape calibrate(const Experiment& experiment) {
  hearth::Runtime probe{experiment.options};
  return shape_on(probe, experiment.parameters);
}

void compare(const Workload& workload, const Experiment& experiment, const Interrupt& interrupt,
             const GoOn& go_on, Comparison& result) {
  hearth::Runtime probe{experiment.options};
  result.workload = workload.name;
  result.runtime = without_policy(probe.describe());
  result.shape = shape_on(probe, experiment.parameters);
  Job job = workload.job(result.shape);
  if (job.data) result.workload += job.data->use.suffix();
  job.timing = experiment.timing;
  job.steps_per_ns = Arithmetic::measure_steps_per_ns();

  const auto options_for = [&](const hearth::Policy& policy) {
    hearth::Options options = experiment.options;
    options.policy = policy;
    return options;
  };
  const auto job_of = [&](unsigned round) {
    Job own = job;
    own.seed += round;
    return own;
  };
  std::vector<Contender> all;
  all.reserve(experiment.policies.size() + experiment.peers.size());
  for (const hearth::Policy& policy : experiment.policies) {
    all.push_back({{policy.to_string()}, [&](unsigned round, Series& own) {
                     return run_trial(job_of(round), options_for(policy), interrupt,
                                      own.migrations);
                   }});
  }
  for (const Peer& peer : experiment.peers) {
    all.push_back({{std::string{peer.name}, true, {}, peer.version(interrupt)},
                   [&](unsigned round, Series& /*own*/) {
                     return peer.name == "by-hand"
                                ? run_by_hand(job_of(round), experiment.options, interrupt)
                                : peer.run(job_of(round), interrupt);
                   }});
  }
  hold_rounds(std::move(all), with_walks(go_on, probe, result), result);
  for (std::size_t which = 0; experiment.on_trace && which < experiment.policies.size(); ++which) {
    Traced traced = trace_trial(job, options_for(experiment.policies[which]), interrupt);
    result.series[which].timeline = std::move(traced.timeline);
    experiment.on_trace(result, result.series[which], traced.json);
  }
}

}  // namespace bench
