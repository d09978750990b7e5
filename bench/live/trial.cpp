#include "live/trial.hpp"

#include <ctime>
#include <hearth/hearth.hpp>
#include <system_error>
#include <thread>

namespace bench {
namespace {

struct Snapshot {
  Snapshot(const hearth::Runtime& runtime, Instant when) {
    std::this_thread::sleep_until(when);
    timespec used{};
    ::clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
    cpu = std::chrono::seconds{used.tv_sec} + Duration{used.tv_nsec};
    time = Clock::now();
    stats = runtime.stats();
  }

  Instant time;
  Duration cpu{};
  hearth::Stats stats;
};

}  // namespace

Figures run_trial(const Workload& workload, const Shape& shape, const Arithmetic& arithmetic,
                  const hearth::Options& options, Timing timing) {
  Trial trial{shape, arithmetic, {}, {}};
  workload.prepare(trial);
  hearth::Runtime runtime{options};
  Window& window = trial.tally.window;
  window.begin = Clock::now() + timing.warm_up;
  window.end = window.begin + timing.measured;

  hearth::Task<void> all = runtime.spawn([&] {
    hearth::Scope scope;
    for (const auto& fiber : trial.fibers) scope.spawn(fiber);
    scope.join();
  });
  const Snapshot first{runtime, window.begin};
  const Snapshot last{runtime, window.end};
  all.cancel();
  all.join();
  return trial.tally.figures(seconds(last.cpu - first.cpu) / seconds(last.time - first.time),
                             last.stats - first.stats);
}

}  // namespace bench
