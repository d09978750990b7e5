#include "sched/scheduler.hpp"

#include <sched.h>

#include <algorithm>

#include "core/run_clock.hpp"
#include "fiber/stack_trim.hpp"
#include "os/thread.hpp"
#include "sched/spare_poller.hpp"
#include "sched/wait.hpp"
#include "sched/worker.hpp"

namespace hearth::detail {

// --- The host ---

LiveHost::LiveHost(Scheduler& scheduler, WorkerId id) noexcept
    : scheduler_{&scheduler}, clock_{scheduler.config().clock}, id_{id} {
  adopt_settings();
}

void LiveHost::adopt_settings() noexcept { trace_ = scheduler_->trace(); }
void LiveHost::unparked() const noexcept { scheduler_->note_activity(); }

bool LiveHost::may_skip_clock() const noexcept {
  return !scheduler_->config().virtual_clock && !scheduler_->is_checked();
}

// Spares need none, since each one on duty wakes at every watch period.
void LiveHost::set_alarm(ShardId shard, Duration span) const noexcept {
  if (index(shard) < scheduler_->topology().worker_shards()) scheduler_->alarm(shard).ring_in(span);
}

void LiveHost::clear_alarm(ShardId shard) const noexcept { set_alarm(shard, Duration::zero()); }

void LiveHost::set_watchdog(Duration span) const noexcept { scheduler_->watchdog().ring_in(span); }

void LiveHost::trace(TraceEvent event, const Fiber* fiber) const noexcept {
  if (fiber != nullptr) event.fiber = fiber->id;
  if (fiber != nullptr && event.kind == TraceEvent::Kind::run && fiber->extras)
    event.set_name(fiber->extras->name());
  trace_->add(id_, event);
}

// --- Threads ---

Scheduler::Scheduler(Config config)
    : shared{Topology{config.threads, config.spares}, config.policy},
      config_{std::move(config)},
      workers_by_cpu_(std::ranges::max(config_.threads, {}, &HardwareThread::cpu).cpu + 1),
      alarms_(topology().worker_shards()),
      entrances_(std::clamp(std::thread::hardware_concurrency(), 1U, max_workers)),
      stack_pools_(topology().memories()),
      resources_(topology().seats()),
      threads_(topology().seats()) {
  std::vector<std::future<void>> started;
  try {
    started.reserve(topology().workers());
    for (const WorkerId id : topology().all_seats()) {
      if (topology().is_spare(id)) {
        resources_[index(id)] = std::make_unique<Resources>();
      } else {
        started.push_back(start_thread(id));
      }
    }
    for (std::future<void>& worker : started) worker.get();
    for (Hint<WorkerId>& worker : workers_by_cpu_) worker.set(no_worker);
    assign(std::vector(topology().workers(), config_.is_pinned ? Duty::pinned : Duty::unpinned));
    chores_.emplace_back(helper_, os::Chore{[this] { return call_spares(); }, tuning::spare_after,
                                            nullptr, watchdog_.fd()});
    chores_.emplace_back(helper_,
                         os::Chore{[this] { return monitor(); }, tuning::tick, &shared.monitor});
    chores_.emplace_back(helper_,
                         os::Chore{[this] { return trim(); }, tuning::trim_period, &trimmer_bell_});
  } catch (...) {
    for (const std::future<void>& worker : started) {
      if (worker.valid()) worker.wait();
    }
    stop();
    throw;
  }
  may_begin_.count_down();
}

std::future<void> Scheduler::start_thread(WorkerId id) try {
  std::promise<void> ready;
  std::future<void> answer = ready.get_future();
  threads_[index(id)] = std::thread{&Scheduler::run_thread, this, id, std::move(ready)};
  ++threads_started_;
  return answer;
} catch (const std::system_error& error) {
  throw std::system_error{error.code(), "hearth: cannot start worker thread " +
                                            std::to_string(index(id) + 1) + " of " +
                                            std::to_string(topology().workers())};
}

void Scheduler::run_thread(WorkerId id, std::promise<void> ready) noexcept {
  std::optional<os::SignalStack> signal_stack;
  try {
    signal_stack.emplace();
    if (topology().is_spare(id)) {
      config_.unpin_thread();
      os::name_this_thread("hearth-spare");
      os::ask_for_short_slices();
      remote(id).poller = std::make_unique<SparePoller>();
    } else {
      config_.pin_thread(topology().seat(id).thread);
      os::name_this_thread("hearth-" + std::to_string(index(id)));
      shared.add_remote(id);
      resources_[index(id)] = std::make_unique<Resources>();
      shared.idle_set.add(topology().seat(id));
      remote(id).poller = config_.make_poller(alarm(topology().seat(id).shard));
    }
    resources(id).inherited_timer_slack = os::timer_slack();
    os::make_timeouts_precise();
    if (config_.may_be_dumped) os::allow_inspection();
    resources(id).thread = ::pthread_self();
    resources(id).thread_id = ::gettid();
    resources(id).probe.attach(!topology().is_spare(id));
    remote(id).poller->keep_time_by(config_.virtual_clock.get());
  } catch (...) {
    return ready.set_exception(std::current_exception());
  }
  // Freed now, since a leak checker cannot see this frame while a fiber runs.
  std::promise<void>{std::move(ready)}.set_value();
  may_begin_.wait();
  if (shared.is_stopping()) return;
  Worker{*this, id}.run();
}

// A new thread may have to wait for the loader's lock, which the stuck fiber may hold.
bool Scheduler::start_spare(WorkerId id) noexcept {
  std::thread& thread = threads_[index(id)];
  try {
    if (index(id) == shared.seats_built()) shared.add_remote(id);
    if (!thread.joinable()) newest_spare_ = start_thread(id);
    if (index(id) + 1 < shared.seats_built() || !newest_spare_.valid()) return true;
    if (newest_spare_.wait_for(tuning::tick) != std::future_status::ready) return false;
    newest_spare_.get();
    return true;
  } catch (const std::exception&) {
    if (!thread.joinable()) return false;
    --threads_started_;
    thread.join();
    return false;
  }
}

// --- The helper's chores, each of which returns whether it must go on ---

bool Scheduler::monitor() noexcept {
  const bool has_reminders = reminders_.act(config_.clock.read());
  return core::cut_counts_short(shared) || has_reminders;
}

bool Scheduler::call_spares() noexcept {
  do {
    shared.watchdog.begin_review();
    if (spares_.review(config_.clock.read(), *this)) return true;
  } while (!shared.watchdog.end_review());
  if (spares_.needs_watchdog())
    shared.watchdog.arm(LiveHost{*this, no_worker}, config_.clock.read());
  return false;
}

// A worker that is parked now rings for it on waking.
bool Scheduler::trim() noexcept {
  config_.review_cpus(*this);
  shared.wake_reserved();
  bool again = std::ranges::any_of(shared.built_seats(),
                                   [this](WorkerId id) { return !shared.watch.is_parked(id); });
  const std::function<void()> pause = [this] { helper_.attend_to_others(); };
  for (StackPool& pool : stack_pools_) again |= pool.trim(pause);
  again |= block_pool_.trim(pause);
  for (const auto& each : resources_) again |= trim_waiting_stacks(each->registry, pause);
  return again;
}

// --- The end ---

// It polls, so that ending a fiber need not check whether anyone is waiting for the last.
bool Scheduler::drain(Instant until) noexcept {
  for (const auto& each : resources_) each->registry.cancel_all();
  const Instant grace_ends = current_time() + tuning::deadlocked_after;
  for (Duration pause = tuning::wake_parked;; pause = std::min(2 * pause, tuning::tick)) {
    // In this order, equal totals mean that there was a moment with no fiber.
    const std::uint64_t finished = total(Count::finished);
    if (finished == total(Count::spawned) &&
        std::ranges::all_of(entrances_, [](const Entrance& e) { return e.inside == 0; }))
      return true;
    if (current_time() >= until) return false;
    if (current_time() >= grace_ends) {
      Wakeups ended;
      const std::lock_guard lock{stragglers.lock};
      stragglers.waiters.notify_all(ended);
    }
    Waiter alone;
    static_cast<void>(block(Awaiting::time, alone, Interrupt::none, current_time() + pause));
  }
}

void Scheduler::stop() noexcept {
  chores_.clear();
  if (newest_spare_.valid()) newest_spare_.wait();
  shared.stop();
  if (!may_begin_.try_wait()) may_begin_.count_down();  // the constructor has failed
  for (std::thread& thread : threads_) {
    if (thread.joinable()) thread.join();
  }
}

// --- Other threads ---

[[gnu::noinline]] void Scheduler::place_from_outside(Fiber& fiber) noexcept {
  if (is_in_forked_child()) return;  // its worker does not exist here
  Entrance& entrance = entrances_[static_cast<unsigned>(::sched_getcpu()) % entrances_.size()];
  ++entrance.inside;
  core::place_from_outside(LiveHost{*this, no_worker}, shared, entrance.counters, fiber);
  --entrance.inside;
}

void Scheduler::remind(Reminder& reminder, Duration span) noexcept {
  if (is_in_forked_child()) return;
  reminders_.add(reminder, config_.clock.read() + span);
  shared.monitor.ring();
}

Stack& Scheduler::take_stack(StackClass size) {
  const std::lock_guard lock{outside_mutex_};
  return StackCache{stack_pools_.front(), outside_stacks_}.acquire(size);
}

// A stack is attached only at a fiber's first run, too late to refuse the spawn. Once that has
// failed, spawns therefore try for one first, until there are stacks to be had again.
void Scheduler::check_room(StackClass size) {
  if (short_of_stacks_.get()) {
    stack_pools_.front().give_back(take_stack(size));
    short_of_stacks_.set(false);
  }
  if (config_.max_fibers == unbounded) return;
  for (std::size_t count = fibers_.load(); count < config_.max_fibers;) {
    if (fibers_.compare_exchange_weak(count, count + 1)) return;
  }
  os::fail(EAGAIN, "cannot spawn a fiber, since Options::max_fibers is " +
                       std::to_string(config_.max_fibers));
}

// --- Settings and counts ---

Policy Scheduler::policy() const noexcept {
  const std::lock_guard lock{settings_lock_};
  return shared.policy();
}

void Scheduler::set_policy(const Policy& policy) noexcept {
  {
    const std::lock_guard lock{settings_lock_};
    shared.store_policy(config_.virtual_clock ? VirtualClock::trim(policy) : policy);
    shared.announce_settings();
  }
  review_spares();
}

std::shared_ptr<Trace> Scheduler::trace() const noexcept {
  if (!is_tracing_) return nullptr;
  const std::lock_guard lock{settings_lock_};
  return trace_;
}

std::shared_ptr<Trace> Scheduler::exchange_trace(std::shared_ptr<Trace> trace) noexcept {
  const std::lock_guard lock{settings_lock_};
  is_tracing_ = trace != nullptr;
  shared.announce_settings();
  return std::exchange(trace_, std::move(trace));
}

void Scheduler::assign(std::span<const Duty> duties) noexcept {
  for (unsigned w = 0; w < duties.size(); ++w) {
    const auto id = static_cast<WorkerId>(w);
    workers_by_cpu_[topology().seat(id).thread.cpu].set(duties[w] == Duty::pinned ? id : no_worker);
  }
  shared.set_surplus([&](WorkerId id) { return duties[index(id)] == Duty::surplus; });
  review_spares();
}

void Scheduler::review_spares() noexcept { shared.watchdog.ring(LiveHost{*this, no_worker}); }

Stats Scheduler::stats() const noexcept {
  Stats stats = outside_stats();
  shared.add_counts({0, topology().seats()}, stats);
  return stats;
}

Stats Scheduler::outside_stats() const noexcept {
  Stats stats;
  for (const Entrance& entrance : entrances_) entrance.counters.add_to(stats);
  return stats;
}

std::uint64_t Scheduler::total(Count count) const noexcept {
  std::uint64_t sum = 0;
  for (const Entrance& entrance : entrances_) sum += entrance.counters[count];
  for (const WorkerId id : shared.built_seats()) sum += remote(id).counters[count];
  return sum;
}

}  // namespace hearth::detail
