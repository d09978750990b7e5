#include "live/comparison.hpp"

#include <fmt/format.h>

#include <algorithm>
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

bool is_driven_by_timers(const Job& job) {
  return job.interval != Duration::zero() || job.program == "handlers" || job.program == "staged" ||
         job.program == "service" || job.program == "schbench";
}

Figures run_by_hand(Job job, hearth::Options options, const Interrupt& interrupt) {
  if (!job.data) throw Unsupported{"this workload has nothing to place by hand"};
  job.data->by_hand = true;
  options.policy = hearth::Policy{};
  Migrations ignored;
  return run_trial(job, options, interrupt, ignored);
}

}  // namespace

void play_round(unsigned round, std::vector<Series>& all,
                const std::function<Figures(std::size_t)>& run, Comparison& result) {
  const auto is_skipped = [&](const Series& series) {
    return result.skipped.contains(series.name);
  };
  for (std::size_t turn = 0; turn < all.size(); ++turn) {
    const std::size_t which = (round + turn) % all.size();
    try {
      if (!is_skipped(all[which])) all[which].rounds.push_back(run(which));
    } catch (const Unsupported& reason) {
      result.skipped[all[which].name] = reason.what();
    }
  }
  result.series = all;
  std::erase_if(result.series, is_skipped);
}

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

  std::vector<Series> all;
  all.reserve(experiment.policies.size() + experiment.peers.size());
  for (const hearth::Policy& policy : experiment.policies) all.push_back({policy.to_string()});
  for (const Peer& peer : experiment.peers) {
    all.push_back(
        {std::string{peer.name}, true, {}, version_of(peer.program, peer.name, interrupt)});
    if (peer.has_coarse_timers && is_driven_by_timers(job) && exists(peer.path())) {
      result.warnings.push_back(
          fmt::format("The timers of {} are coarse, and this workload sleeps for microseconds, so "
                      "that ratio says little of placement. Sockets drive `warm-tcp` and `serve`.",
                      peer.name));
    }
  }
  const auto options_for = [&](std::size_t which) {
    hearth::Options options = experiment.options;
    options.policy = experiment.policies[which];
    return options;
  };
  const auto run = [&](std::size_t which) {
    if (which < experiment.policies.size()) {
      return run_trial(job, options_for(which), interrupt, all[which].migrations);
    }
    const Peer& peer = experiment.peers[which - experiment.policies.size()];
    return peer.program.empty() ? run_by_hand(job, experiment.options, interrupt)
                                : peer.run(job, interrupt);
  };

  for (unsigned round = 0; go_on(round); ++round, ++job.seed) {
    const WalkCost walk = measure_walk(probe, result.shape.state);
    play_round(round, all, run, result);
    result.walks.push_back(walk);
  }
  for (std::size_t which = 0; experiment.on_trace && which < experiment.policies.size(); ++which) {
    Traced traced = trace_trial(job, options_for(which), interrupt);
    result.series[which].timeline = std::move(traced.timeline);
    experiment.on_trace(result, result.series[which], traced.json);
  }
}

}  // namespace bench
