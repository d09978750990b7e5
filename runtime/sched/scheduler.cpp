#include "sched/scheduler.hpp"

#include <algorithm>
#include <chrono>
#include <string>
#include <system_error>

#include "os/error.hpp"
#include "os/thread.hpp"
#include "sched/idler.hpp"
#include "sched/wait.hpp"
#include "sched/worker.hpp"

namespace hearth::detail {
namespace {

// Shutdown polls, so that ending a fiber need not check whether anyone is waiting for the last.
template <class Condition>
bool poll_until(Instant until, Condition done) noexcept {
  using namespace std::chrono_literals;
  for (Duration pause = 20us; !done(); pause = std::min<Duration>(2 * pause, 2ms)) {
    if (current_time() >= until) return false;
    Waiter alone;
    static_cast<void>(block(Awaiting::time, alone, Interrupt::none, current_time() + pause));
  }
  return true;
}

}  // namespace

Scheduler::Scheduler(Config config)
    : config_{std::move(config)},
      topology_{config_.threads},
      stations_(topology_.workers()),
      idle_set_{topology_.shards()},
      watch_{topology_.workers()},
      signal_stacks_{topology_.workers() * os::SignalStack::bytes},
      stack_pools_(topology_.memories()),
      stations_built_{topology_.workers()} {
  const unsigned workers = topology_.workers();
  std::vector<std::exception_ptr> errors(workers);
  threads_.reserve(workers);
  for (unsigned w = 0; w < workers; ++w) {
    try {
      threads_.emplace_back(&Scheduler::run_worker, this, static_cast<WorkerId>(w),
                            std::ref(errors[w]));
    } catch (const std::system_error& error) {
      errors[w] = std::make_exception_ptr(std::system_error{
          error.code(), "hearth: cannot start worker thread " + std::to_string(w + 1) + " of " +
                            std::to_string(workers)});
      stations_built_.count_down(workers - w);
      break;
    }
  }
  stations_built_.wait();
  const auto failed = std::ranges::find_if(errors, [](const auto& e) { return e != nullptr; });
  stopping_ = failed != errors.end();
  verdict_.count_down();
  if (failed != errors.end()) {
    stop();
    std::rethrow_exception(*failed);
  }
}

void Scheduler::run_worker(WorkerId id, std::exception_ptr& error) noexcept {
  try {
    config_.settle_thread(topology_.seat(id).thread);
    os::name_this_thread("hearth-" + std::to_string(index(id)));
    os::make_timeouts_precise();
    os::allow_inspection();
    stations_[index(id)] = std::make_unique<Station>(config_.make_poller(), topology_.workers());
    idle_set_.add(topology_.seat(id));
  } catch (...) {
    error = std::current_exception();
  }
  stations_built_.count_down();
  verdict_.wait();
  if (is_stopping()) return;

  const os::SignalStack signal_stack{signal_stacks_, index(id)};
  Worker worker{*this, id};
  Idler idler{worker};
  while (Fiber* fiber = idler.wait_for_work()) worker.run(*fiber);
}

Scheduler::~Scheduler() { stop(); }

bool Scheduler::drain(Instant until) noexcept {
  for (const auto& station : stations_) station->registry.cancel_all();
  return poll_until(until, [this] {
    // In this order, equal totals mean that there was a moment with no fiber.
    const std::uint64_t finished = total(Count::finished);
    return finished == total(Count::spawned) && visitors_.load() == 0;
  });
}

void Scheduler::stop() noexcept {
  stopping_ = true;
  for (const auto& station : stations_) {
    if (station) station->rouse();
  }
  for (std::thread& thread : threads_) thread.join();
}

Policy Scheduler::policy() const noexcept {
  const std::lock_guard lock{policy_lock_};
  return config_.policy;
}

void Scheduler::set_policy(const Policy& policy) noexcept {
  {
    const std::lock_guard lock{policy_lock_};
    config_.policy = policy;
  }
  announce_settings();
}

std::shared_ptr<Trace> Scheduler::trace() const noexcept {
  const std::lock_guard lock{policy_lock_};
  return trace_;
}

std::shared_ptr<Trace> Scheduler::exchange_trace(std::shared_ptr<Trace> trace) noexcept {
  {
    const std::lock_guard lock{policy_lock_};
    trace_.swap(trace);
  }
  announce_settings();
  return trace;
}

// A stack is attached only at a fiber's first run, too late to refuse the spawn. Once that has
// failed, spawns therefore try for one first, until there are stacks to be had again.
void Scheduler::check_room(StackClass size) {
  if (short_of_stacks_.get()) {
    StackList trial;
    stack_pools_.front().take(size, trial, 1);
    stack_pools_.front().give_back(size, trial, 1);
    short_of_stacks_.set(false);
  }
  if (config_.max_fibers == unbounded) return;
  for (std::size_t count = fibers_.load(); count < config_.max_fibers;) {
    if (fibers_.compare_exchange_weak(count, count + 1)) return;
  }
  os::fail(EAGAIN, "cannot spawn a fiber, since Options::max_fibers is " +
                       std::to_string(config_.max_fibers));
}

void Scheduler::announce_settings() noexcept {
  ++policy_version_;
  for (const auto& station : stations_) station->rouse();
}

void Scheduler::send(WorkerId to, Fiber& fiber, Duration patience) noexcept {
  fiber.patience = policy::to_span(patience);
  Station& target = station(to);
  target.inbox.push(fiber, fiber.pinned ? never : fiber.due + patience);
  target.rouse();
}

void Scheduler::call_thief(WorkerId thief, WorkerId victim) noexcept {
  if (!idle_set_.claim(topology_.seat(thief))) return;
  station(thief).tip.store(victim);
  station(thief).rouse();
}

// Every caller picks the same worker, so a burst of them wakes only one. It is the highest, which
// searches reach last.
void Scheduler::call_watcher() noexcept {
  for (auto w = stations_.size(); w-- > 0;) {
    if (stations_[w]->gate.is_parked()) return stations_[w]->rouse();
  }
}

std::uint64_t Scheduler::total(Count count) const noexcept {
  std::uint64_t sum = visitors_counters_[count];
  for (const auto& station : stations_) sum += station->counters[count];
  return sum;
}

Stats Scheduler::stats() const noexcept {
  Stats stats;
  visitors_counters_.add_to(stats);
  for (const auto& station : stations_) station->counters.add_to(stats);
  return stats;
}

}  // namespace hearth::detail
