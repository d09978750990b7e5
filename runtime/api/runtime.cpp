#include <algorithm>
#include <atomic>
#include <cstdio>
#include <exception>
#include <hearth/runtime.hpp>
#include <optional>
#include <stdexcept>
#include <system_error>

#include "api/allowed_cpus.hpp"
#include "api/hosts.hpp"
#include "api/offspring.hpp"
#include "api/settings.hpp"
#include "inspect/census.hpp"
#include "inspect/debugger.hpp"
#include "inspect/monitors.hpp"
#include "inspect/overflow.hpp"
#include "inspect/sample.hpp"
#include "inspect/wording.hpp"
#include "io/backend/backend.hpp"
#include "observe/metrics.hpp"
#include "observe/pool_metrics.hpp"
#include "observe/prometheus.hpp"
#include "os/error.hpp"
#include "os/own_thread.hpp"
#include "os/shadow_stack.hpp"
#include "sched/lifecycle.hpp"
#include "sched/scheduler.hpp"
#include "sched/wait.hpp"
#include "sched/worker.hpp"
#include "sync/thread_pool.hpp"

namespace hearth {

struct detail::RuntimeState {
  IoBackend io_backend = IoBackend::uring;
  std::string workers_note;
  std::string io_note;
  bool was_made_in_exit = current_context().lineage.is_exiting;
  std::atomic<bool> may_abandon{false};
  std::unique_ptr<Scheduler> scheduler;
  std::optional<DebuggerEntry> debugger_entry;
  std::optional<StallDetector> stall_detector;
  std::optional<SignalResponder> dumper;
};

namespace {

using detail::Scheduler;

// Some kernels charge rings to the limit on locked memory, under which small ones may still fit.
constexpr unsigned ring_entries = 256;
constexpr unsigned small_ring_entries = 16;

// An owner that is failing had no chance to join, and its own exception carries the failure on.
// Terminating inside the handler lets the C++ runtime print the exception's type too.
void report_unhandled(const std::exception_ptr& exception) noexcept {
  const auto report = [is_excused = detail::caller_is_failing()](const char* separator,
                                                                 const char* what) {
    static_cast<void>(
        std::fprintf(stderr, "hearth: a fiber ended with an exception that nobody joined%s%s%s\n",
                     is_excused ? ", since its owner had one too" : "", separator, what));
    if (!is_excused) std::terminate();
  };
  try {
    std::rethrow_exception(exception);
  } catch (const std::exception& error) {
    report(": ", error.what());
  } catch (...) {
    report("", "");
  }
}

void adopt_settings_here() noexcept {
  detail::Worker* worker = detail::Worker::current();
  const detail::WorkersIdentity own{worker};
  if (worker != nullptr) worker->core.adopt_settings();
}

auto backend_with(std::optional<unsigned> ring) {
  return [ring](const detail::os::Alarm& alarm) {
    return std::make_unique<detail::Backend>(alarm, ring);
  };
}

std::unique_ptr<Scheduler> start_on_uring(Scheduler::Config config) {
  try {
    config.make_poller = backend_with(ring_entries);
    return std::make_unique<Scheduler>(config);
  } catch (const std::system_error& error) {
    if (error.code() != std::errc::not_enough_memory) throw;
  }
  config.make_poller = backend_with(small_ring_entries);
  return std::make_unique<Scheduler>(config);
}

std::string describe_workers(const detail::Plan& plan, unsigned refused_pins) {
  const std::size_t count = plan.threads.size();
  const std::string text = std::to_string(count) + (count == 1 ? " worker (" : " workers (") +
                           plan.why_this_many + "), ";
  if (!plan.pinned) return text + "unpinned (" + plan.why_unpinned + ")";
  if (refused_pins == 0) return text + "pinned";
  return text + std::to_string(refused_pins) + " unpinned (the system refused)";
}

std::string describe_testing(const detail::Settings& settings) {
  std::string text;
  if (settings.seed) text += "; virtual time with seed " + std::to_string(*settings.seed);
  if (settings.is_checked)
    text += settings.plan.threads.size() > 1 ? "; checked" : "; checked, but no fiber can move";
  return text;
}

std::string describe_caller(Scheduler& scheduler) {
  return detail::take_sample(scheduler, detail::Worker::current()->core.id)->info().to_string();
}

// Each track takes an equal share of a trace's memory, and spares are called lowest first.
unsigned traced_seats(const Scheduler& scheduler) noexcept {
  constexpr unsigned traced_spares = 4;
  return std::min(scheduler.topology().seats(), scheduler.topology().workers() + traced_spares);
}

// A run is recorded when it ends, so a worker that is held to the end of a trace would look idle.
void add_unfinished_run(const Scheduler& scheduler, detail::WorkerId worker,
                        std::vector<detail::TraceEvent>& track) {
  using Kind = detail::TraceEvent::Kind;
  const detail::Remote& remote = scheduler.remote(worker);
  if (!remote.is_busy()) return;
  detail::Instant began = remote.busy_since.get();
  for (const detail::TraceEvent& event : track) {
    if (event.kind == Kind::run) began = std::max(began, event.end);
  }
  track.push_back(
      {Kind::run, detail::unknown_fiber, began, scheduler.config().clock.read(), worker});
}

}  // namespace

Runtime::Runtime(const Options& options) : Runtime{options, detail::Clock{}, true} {}

Runtime::Runtime(const Options& options, const detail::Clock& clock, bool may_be_dumped)
    : state_{std::make_unique<detail::RuntimeState>()} {
  const detail::Settings settings = detail::settings_from(options);
  const detail::os::StartingOwnThreads starting;
  detail::announce_thread();  // a sanitizer's pthread_create() would not
  detail::os::refuse_shadow_stack();
  detail::os::presize_descriptor_table();
  const auto refused_pins = std::make_shared<std::atomic<unsigned>>(0);
  const auto allowed = std::make_shared<detail::AllowedCpus>(
      settings.machine.is_real() ? settings.machine : detail::Machine::discover(), settings.plan,
      settings.quota);
  const auto settle = [allowed] {
    detail::become_own_thread();
    allowed->unpin();
  };
  const auto virtual_clock =
      settings.seed ? std::make_shared<detail::VirtualClock>(*settings.seed) : nullptr;
  if (settings.is_checked) detail::has_made_checked_runtime = true;
  Scheduler::Config config{
      .threads = settings.plan.threads,
      .is_pinned = settings.plan.pinned,
      .may_be_dumped = may_be_dumped,
      .spares = settings.spare_threads,
      .policy = settings.policy,
      .stack_class = settings.stack_class,
      .on_unhandled_exception = std::make_shared<Scheduler::ExceptionHandler::element_type>(
          options.on_unhandled_exception ? options.on_unhandled_exception : report_unhandled),
      .clock = virtual_clock ? detail::Clock{&virtual_clock->now()} : clock,
      .virtual_clock = virtual_clock,
      .describe_caller = settings.is_checked ? describe_caller : nullptr,
      .max_fibers = options.max_fibers,
      .pin_thread =
          [allowed, refused_pins,
           pin = settings.plan.pinned](const detail::HardwareThread& thread) {
            detail::become_own_thread();
            if (pin && allowed->pin(thread.cpu))
              return detail::keep_pin_from_offspring(*allowed, thread.cpu);
            if (pin) ++*refused_pins;
            allowed->unpin();
          },
      .unpin_thread = settle,
      .settle_helper =
          [allowed] {
            detail::become_own_thread();
            allowed->become_witness();
          },
      .review_cpus = [allowed](Scheduler& scheduler) { allowed->review(scheduler); },
      .make_poller = backend_with(std::nullopt),
      .blocking_pools = std::make_shared<detail::BlockingPools>(options.blocking_threads, settle),
  };

  if (settings.io != IoBackend::epoll) {
    try {
      state_->scheduler = start_on_uring(config);
    } catch (const std::system_error& error) {
      if (settings.io) {
        throw std::system_error{error.code(), "hearth: " + settings.io_setting +
                                                  " is uring, which does not work here (" +
                                                  detail::os::without_prefix(error) +
                                                  "); choose epoll, or leave it unset"};
      }
      state_->io_note = " (" + detail::os::without_prefix(error) + ")";
      *refused_pins = 0;
    }
  }
  if (!state_->scheduler) {
    state_->io_backend = IoBackend::epoll;
    state_->scheduler = std::make_unique<Scheduler>(std::move(config));
  }
  scheduler_ = state_->scheduler.get();
  state_->workers_note = describe_workers(settings.plan, *refused_pins);
  if (settings.spare_threads != 0) {
    state_->workers_note += "; up to " + std::to_string(settings.spare_threads) +
                            (settings.spare_threads == 1 ? " spare thread" : " spare threads");
  }
  state_->workers_note += describe_testing(settings);

  state_->debugger_entry.emplace(*scheduler_);
  if (options.report_stack_overflow) detail::report_stack_overflows();
  if (settings.stall_limit) {
    state_->stall_detector.emplace(*scheduler_, *settings.stall_limit, options.on_stall);
  }
  if (options.dump_signal)
    state_->dumper.emplace(*scheduler_, *options.dump_signal, [this] { return dump(); });
  if (options.workers.value_or(max_workers) >= settings.machine.threads().size())
    detail::hosts::offer(*scheduler_);
}

Runtime::~Runtime() {
  detail::hosts::withdraw(*scheduler_);
  // In a forked child its threads do not exist, and its locks may be held for ever. In an exit()
  // not even a cancellation is safe: main() might then return, and exit a second time.
  if (!scheduler_->is_in_forked_child() &&
      !detail::is_overtaken_by_exit(state_->was_made_in_exit)) {
    const detail::Worker* worker = detail::Worker::current();
    if (worker != nullptr && &worker->scheduler() == scheduler_) {
      detail::os::die(
          "a Runtime was destroyed by one of its own fibers, and would wait for itself");
    }
    // The monitors outlast this wait, which is when they are most wanted.
    const bool drained = scheduler_->drain(state_->may_abandon ? detail::Instant{} : detail::never);
    state_->dumper.reset();
    state_->stall_detector.reset();
    if (drained) {
      scheduler_->config().blocking_pools->stop();
      return;
    }
  }
  [[maybe_unused]] const detail::RuntimeState* abandoned = state_.release();
}  // NOLINT(clang-analyzer-cplusplus.NewDeleteLeaks)

std::vector<FiberInfo> Runtime::shutdown_by(detail::Instant until) {
  if (scheduler_->is_in_forked_child()) detail::throw_forked();
  detail::hosts::withdraw(*scheduler_);
  // The last fiber may end, or start another, during the census, and an empty answer means success.
  constexpr unsigned attempts = 100;
  std::vector<FiberInfo> left;
  for (unsigned attempt = 0; attempt < attempts && left.empty(); ++attempt) {
    if (scheduler_->drain(until)) return {};
    left = fibers();
    until = detail::from_now(std::chrono::milliseconds{1});
  }
  state_->may_abandon = true;
  return left;
}

unsigned Runtime::workers() const noexcept { return scheduler_->topology().workers(); }

unsigned Runtime::active_workers() const noexcept {
  return workers() - scheduler_->shared.surplus_workers();
}

Policy Runtime::policy() const noexcept { return scheduler_->policy(); }

void Runtime::set_policy(const Policy& policy) noexcept {
  scheduler_->set_policy(policy);
  adopt_settings_here();
}

IoBackend Runtime::io_backend() const noexcept { return state_->io_backend; }

std::string Runtime::describe() const {
  return state_->workers_note + "; policy " + policy().to_string() + "; I/O on " +
         (io_backend() == IoBackend::uring ? "io_uring" : "epoll") + state_->io_note;
}

Stats Runtime::stats() const noexcept { return scheduler_->stats(); }

Stats Runtime::stats(unsigned worker) const {
  if (worker >= workers()) {
    throw std::out_of_range{"hearth: there is no worker " + std::to_string(worker) +
                            "; choose from 0 to " + std::to_string(workers() - 1)};
  }
  Stats stats;
  scheduler_->shared.add_counts({worker, worker + 1}, stats);
  return stats;
}

BlockingStats Runtime::blocking_stats() const noexcept {
  return (*scheduler_->config().blocking_pools)[detail::PoolKind::users].stats();
}

std::string Runtime::prometheus_text() const {
  std::vector<Stats> each(workers());
  for (unsigned w = 0; w < each.size(); ++w) each[w] = stats(w);
  std::optional<Stats> spares;
  if (const unsigned seats = scheduler_->topology().seats(); seats > workers()) {
    scheduler_->shared.add_counts({workers(), seats}, spares.emplace());
  }
  detail::Samples others;
  detail::report_pool(others, detail::default_pool_name, blocking_stats());
  detail::MetricSource::report_all(others);
  return detail::to_prometheus(each, scheduler_->outside_stats(), spares, active_workers()) +
         others.text();
}

void Runtime::start_trace(std::size_t bytes) {
  scheduler_->exchange_trace(std::make_shared<detail::Trace>(traced_seats(*scheduler_), bytes));
  adopt_settings_here();
}

std::string Runtime::stop_trace() {
  const std::shared_ptr<detail::Trace> trace = scheduler_->exchange_trace(nullptr);
  if (!trace) throw std::logic_error{"hearth: stop_trace() was called with no trace under way"};
  detail::Tracks tracks = trace->finish();
  for (const detail::WorkerId id :
       scheduler_->shared.built_seats() | std::views::take(traced_seats(*scheduler_)))
    add_unfinished_run(*scheduler_, id, tracks[index(id)]);
  return detail::to_trace_json(tracks, workers());
}

std::vector<FiberInfo> Runtime::fibers() const {
  if (scheduler_->is_in_forked_child()) detail::throw_forked();
  return detail::take_census(*scheduler_);
}

std::string Runtime::dump() const {
  const std::vector<FiberInfo> all = fibers();
  return "hearth: " + std::to_string(all.size()) + (all.size() == 1 ? " fiber; " : " fibers; ") +
         describe() + "\n\n" + detail::describe(all);
}

}  // namespace hearth
