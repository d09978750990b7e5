#include "live/comparison.hpp"

#include <malloc.h>
#include <sys/wait.h>
#include <unistd.h>

#include <hearth/hearth.hpp>

#include "api/access.hpp"
#include "live/child.hpp"
#include "live/data_service.hpp"
#include "live/match.hpp"
#include "live/programs.hpp"

namespace bench {
namespace {

struct OnHearth {
  static hearth::Stream adopt(int socket) { return hearth::Stream::adopt(socket).value(); }

  static bool sleep_until(Instant time) {
    return hearth::this_fiber::sleep_until(time).has_value();
  }

  static bool maybe_yield() {
    hearth::this_fiber::maybe_yield();
    return !hearth::this_fiber::cancelled();
  }
};

void add_data_clients(Stage& stage, const DataPlan& plan) {
  auto& service = stage.make<DataService>(plan, stage.job.shape.workers);
  for (unsigned i = 0; i < stage.job.count; ++i) {
    stage.add(i, [&, &client = stage.tally.add_client(),
                  &session = stage.make<DataService::Session>(plan, stage.next_seed())] {
      for (Instant due = Clock::now(); !hearth::this_fiber::cancelled();) {
        const std::optional<Instant> waited_until = service.serve(session);
        const Instant done = Clock::now();
        client.answered(waited_until.value_or(due), done);
        if (!waited_until)
          OnHearth::sleep_until(due = done + session.random.exponential(plan.wait));
      }
    });
  }
}

void prepare(Stage& stage) {
  stage.job.data ? add_data_clients(stage, *stage.job.data) : Programs<OnHearth>::prepare(stage);
}

struct Snapshot {
  explicit Snapshot(const hearth::Runtime& runtime) : stats{runtime.stats()} {
    namespace detail = hearth::detail;
    const detail::Scheduler& scheduler = detail::RuntimeAccess::scheduler(runtime);
    for (unsigned to = 0; to < runtime.workers(); ++to) {
      for (const auto& count : scheduler.remote(static_cast<detail::WorkerId>(to)).arrivals) {
        arrivals.push_back(count.get());
      }
    }
  }

  hearth::Stats stats;
  std::vector<std::uint32_t> arrivals;  // a row for each worker, or none
};

hearth::Task<void> start_actors(hearth::Runtime& runtime, const Stage& stage) {
  return runtime.spawn([&stage] {
    hearth::Scope scope;
    for (const Stage::Actor& actor : stage.actors) scope.spawn(std::cref(actor.run));
    scope.join();
  });
}

// The stretch that ends a little before the trace does, since its rings keep the newest events.
std::vector<Slice> timeline_of(const hearth::detail::Tracks& tracks, unsigned workers,
                               Instant end) {
  constexpr std::size_t most_each = 250;
  const Instant begin = end - (2 * timeline_length);
  std::vector<Slice> slices;
  for (unsigned worker = 0; worker < std::min<std::size_t>(workers, timeline_workers); ++worker) {
    const std::size_t limit = slices.size() + most_each;
    for (const hearth::detail::TraceEvent& run : tracks[worker]) {
      const auto clip = [&](Instant time) {
        return std::clamp(time - begin, Duration::zero(), timeline_length);
      };
      if (run.kind == hearth::detail::TraceEvent::Kind::run && clip(run.begin) < clip(run.end) &&
          slices.size() < limit) {
        slices.push_back(
            {worker, run.fiber, clip(run.begin), clip(run.end), index(run.other) != worker});
      }
    }
  }
  return slices;
}

// One job on a new runtime. It adds the wakeups that moved to `migrations`.
Figures run_trial(const Job& job, const hearth::Options& options, const Interrupt& interrupt,
                  Migrations& migrations) {
  ::malloc_trim(0);  // so that no trial inherits the pages of an earlier one
  Stage stage{job};
  prepare(stage);
  hearth::Runtime runtime{options};
  const Window& window = stage.tally.window = job.shape.timing.from(Clock::now());

  hearth::Task<void> actors = start_actors(runtime, stage);
  interrupt.wait(window.begin);
  const CpuMeter meter;
  const Snapshot first{runtime};
  interrupt.wait(window.end);
  const double cpus = meter.cpus();
  const Snapshot last{runtime};
  actors.cancel();
  actors.join();

  for (unsigned i = 0; i < last.arrivals.size(); ++i) {
    const std::uint32_t count = last.arrivals[i] - first.arrivals[i];
    if (count != 0) migrations[{i % job.shape.workers, i / job.shape.workers}] += count;
  }
  return stage.tally.figures(cpus, last.stats - first.stats);
}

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

// Runs each policy once more with a trace on, which slows it, so this yields no figures.
void add_traces(const Job& job, Experiment experiment, const Interrupt& interrupt,
                Comparison& result) {
  for (std::size_t i = 0; i < result.series.size() && !result.series[i].is_peer; ++i) {
    experiment.options.policy = experiment.contenders[i].policy;
    Stage stage{job};
    prepare(stage);
    hearth::Runtime runtime{experiment.options};
    const hearth::Task<void> actors = start_actors(runtime, stage);
    interrupt.wait(Clock::now() + job.shape.timing.warm_up);
    runtime.start_trace();
    interrupt.wait(Clock::now() + job.shape.timing.measured);
    const Instant end = Clock::now();
    const auto tracks =
        hearth::detail::RuntimeAccess::scheduler(runtime).exchange_trace(nullptr)->finish();
    result.series[i].timeline = timeline_of(tracks, runtime.workers(), end);
    experiment.on_trace(result, result.series[i], to_trace_json(tracks, runtime.workers()));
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
