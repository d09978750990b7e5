#include "live/trial.hpp"

#include <malloc.h>

#include <hearth/hearth.hpp>

#include "api/access.hpp"
#include "live/data_service.hpp"
#include "live/event_counter.hpp"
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
  Snapshot(const hearth::Runtime& runtime, const EventCounter& counter)
      : cache_misses{counter.read()}, stats{runtime.stats()} {
    namespace detail = hearth::detail;
    const detail::Scheduler& scheduler = detail::RuntimeAccess::scheduler(runtime);
    for (unsigned to = 0; to < runtime.workers(); ++to) {
      for (const auto& count : scheduler.remote(static_cast<detail::WorkerId>(to)).arrivals) {
        arrivals.push_back(count.get());
      }
    }
  }

  std::optional<std::uint64_t> cache_misses;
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

}  // namespace

Traced trace_trial(const Job& job, const hearth::Options& options, const Interrupt& interrupt) {
  Stage stage{job};
  prepare(stage);
  hearth::Runtime runtime{options};
  const hearth::Task<void> actors = start_actors(runtime, stage);
  interrupt.wait(Clock::now() + job.shape.timing.warm_up);
  runtime.start_trace();
  interrupt.wait(Clock::now() + job.shape.timing.measured);
  const Instant end = Clock::now();
  const auto tracks =
      hearth::detail::RuntimeAccess::scheduler(runtime).exchange_trace(nullptr)->finish();
  return {to_trace_json(tracks, runtime.workers()), timeline_of(tracks, runtime.workers(), end)};
}

Figures run_trial(const Job& job, const hearth::Options& options, const Interrupt& interrupt,
                  Migrations& migrations) {
  ::malloc_trim(0);  // so that no trial inherits the pages of an earlier one
  Stage stage{job};
  prepare(stage);
  const EventCounter counter;
  hearth::Runtime runtime{options};
  const Window& window = stage.tally.window = job.shape.timing.from(Clock::now());

  hearth::Task<void> actors = start_actors(runtime, stage);
  interrupt.wait(window.begin);
  const CpuMeter meter;
  const Snapshot first{runtime, counter};
  interrupt.wait(window.end);
  const double cpus = meter.cpus();
  const double length = seconds(Clock::now() - meter.began);
  const Snapshot last{runtime, counter};
  actors.cancel();
  actors.join();

  Figures figures = stage.tally.figures(cpus, last.stats - first.stats);
  if (first.cache_misses && last.cache_misses && figures.throughput > 0) {
    figures.cache_misses = static_cast<double>(*last.cache_misses - *first.cache_misses) /
                           (figures.throughput * length);
  }
  for (unsigned i = 0; i < last.arrivals.size(); ++i) {
    const std::uint32_t count = last.arrivals[i] - first.arrivals[i];
    if (count != 0) migrations[{i % job.shape.workers, i / job.shape.workers}] += count;
  }
  return figures;
}

}  // namespace bench
