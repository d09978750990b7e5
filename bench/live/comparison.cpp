#include "live/comparison.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include "live/calibration.hpp"
#include "live/child.hpp"
#include "live/trial.hpp"

namespace bench {
namespace {

std::string without_policy(std::string description) {
  const std::size_t begin = description.find("; policy ");
  return description.erase(begin, description.find(';', begin + 1) - begin);
}

Shape shape_on(const hearth::Runtime& probe, const Parameters& parameters) {
  return {parameters, probe.workers(), parameters.state.value_or(l2_bytes(probe) / 4)};
}

// peers/native/peers.hpp has the other side.
Figures run_on_peer(const Contender& peer, const Job& job, const Interrupt& interrupt) {
  if (!peer.suits(Contender::Role::jobs)) throw Unsupported{"it runs only in `serve`"};
  if (job.data) throw Unsupported{"only hearth runs this workload"};
  // A peer's tasks never stop, so it reads their counts without joining them.
  Child child{{peer.built(), peer.name, std::string{job.name}}, {"TSAN_OPTIONS=report_bugs=0"}};
  transmit(child.socket(), job.shape);
  const Instant limit = job.shape.timing.from(Clock::now()).end + std::chrono::minutes{1};
  if (!interrupt.wait(limit, child.socket())) throw Unsupported{"it ran a minute over its time"};
  if (const std::optional<Figures> figures = receive<Figures>(child.socket())) return *figures;
  if (WEXITSTATUS(child.wait()) == cannot_run) throw Unsupported{child.first_words()};
  throw child.complaint();
}

Figures take_turn(const Turn& turn, Job job, hearth::Options options, const Interrupt& interrupt) {
  job.shape.parameters.seed += turn.round;
  if (!turn.contender.is_hearth) return run_on_peer(turn.contender, job, interrupt);
  if (turn.contender.is_peer()) {
    if (!job.data) throw Unsupported{"this workload has nothing to place by hand"};
    job.data->by_hand = true;
  }
  options.policy = turn.contender.policy.value_or(hearth::Policy{});
  Migrations ignored;
  return run_trial(job, options, interrupt, turn.own.is_peer ? ignored : turn.own.migrations);
}

void add_traces(const Job& job, Experiment experiment, const Interrupt& interrupt,
                Comparison& result) {
  for (std::size_t i = 0; i < result.series.size() && !result.series[i].is_peer; ++i) {
    experiment.options.policy = experiment.contenders[i].policy;
    Traced traced = trace_trial(job, experiment.options, interrupt);
    result.series[i].timeline = std::move(traced.timeline);
    experiment.on_trace(result, result.series[i], traced.json);
  }
}

}  // namespace

void check(const Workload& workload, const Parameters& parameters, const hearth::Runtime& probe) {
  constexpr std::size_t fiber = std::size_t{16} << 10U;
  const Job job = workload.job(shape_on(probe, parameters));
  std::size_t needed = job.handlers.empty() ? (job.state + fiber) * (job.count + job.hogs) : 0;
  if (job.data) needed += job.data->bytes(job.count, job.shape.workers);
  for (const Handler& handler : job.handlers) needed += handler.state + fiber;
  if (needed > static_cast<std::size_t>(::sysconf(_SC_PHYS_PAGES) * ::getpagesize()) / 2) {
    throw std::invalid_argument{"this needs " + format_size(needed) +
                                ", which is more than half of this machine's memory"};
  }
  if (parameters.rate && !workload.takes_rate)
    throw std::invalid_argument{job.title() + " has no open loop, so it takes no rate"};
}

Match compare(const Workload& workload, const Experiment& experiment, const Interrupt& interrupt) {
  const auto probe = std::make_shared<hearth::Runtime>(experiment.options);
  Shape shape = shape_on(*probe, experiment.parameters);
  shape.run = measure_walk(*probe, shape.state).warm;
  shape.steps_per_ns = Arithmetic::measure_steps_per_ns();
  shape.timing = experiment.timing;
  const Job job = workload.job(shape);
  const auto run = [=, &interrupt](const Turn& turn) {
    return take_turn(turn, job, experiment.options, interrupt);
  };
  Match match{
      {job.title(), without_policy(probe->describe()), shape}, experiment.contenders, run, probe};
  if (experiment.on_trace)
    match.conclude = std::bind_front(add_traces, job, experiment, std::cref(interrupt));
  return match;
}

}  // namespace bench
