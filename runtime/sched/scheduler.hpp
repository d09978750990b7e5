// A runtime's live state, and the life of its threads.
#pragma once

#include <deque>
#include <future>
#include <latch>
#include <list>

#include "core/spares.hpp"
#include "fiber/block_pool.hpp"
#include "fiber/registry.hpp"
#include "fiber/stack_pool.hpp"
#include "os/alarm.hpp"
#include "os/fork_detector.hpp"
#include "os/thread.hpp"
#include "sched/host.hpp"
#include "sched/reminders.hpp"
#include "topology/plan.hpp"

namespace hearth::detail {

class BlockingPools;
using Remote = core::Remote<LiveHost>;

class Scheduler {  // NOLINT(clang-analyzer-optin.performance.Padding): grouped by who writes
 public:
  using ExceptionHandler = decltype(Failure::handler);

  struct Config {
    std::vector<HardwareThread> threads;
    bool is_pinned = false;
    bool may_be_dumped = true;
    unsigned spares = 0;
    Policy policy;
    StackClass stack_class{};
    ExceptionHandler on_unhandled_exception;
    Clock clock{};
    std::shared_ptr<VirtualClock> virtual_clock;  // which `clock` then reads
    // Set if the runtime is checked. It describes the calling fiber.
    std::function<std::string(Scheduler&)> describe_caller;
    std::size_t max_fibers = unbounded;
    // One of these runs first on each new thread: on a worker's, or on any other.
    std::function<void(const HardwareThread&)> pin_thread;
    std::function<void()> unpin_thread;
    // These run on the helper: first, and then each time that it trims.
    std::function<void()> settle_helper;
    std::function<void(Scheduler&)> review_cpus;
    std::function<std::unique_ptr<Poller>(const os::Alarm&)> make_poller;
    std::shared_ptr<BlockingPools> blocking_pools;
  };

  // What a worker or a spare owns beside its Remote, which outlasts its thread.
  struct alignas(os::cache_span) Resources {
    Registry registry;
    StackFactory stacks;
    std::atomic<pthread_t> thread{};
    std::atomic<pid_t> thread_id{};
    Duration inherited_timer_slack{};  // for the threads and processes that it starts
    os::SleepProbe probe;
  };

  explicit Scheduler(Config config);
  Scheduler(const Scheduler&) = delete;
  Scheduler& operator=(const Scheduler&) = delete;
  ~Scheduler() { stop(); }

  // Cancels every fiber, present and future, and waits until none is left. Returns false if `until`
  // came first.
  bool drain(Instant until = never) noexcept;

  // How many threads it has started, with its helper.
  [[nodiscard]] unsigned threads() const noexcept { return threads_started_ + 1; }

  // Throws std::system_error if there can be no more fibers of this size.
  void admit_fiber(StackClass size) {
    if (config_.max_fibers != unbounded || short_of_stacks_.get()) check_room(size);
  }

  void release_fiber() noexcept {
    if (config_.max_fibers != unbounded) --fibers_;
  }

  // A stack for any thread, with no worker's help. Throws as StackFactory::make() does.
  Stack& take_stack(StackClass size);

  void note_stack_shortage() noexcept { short_of_stacks_.set(true); }
  void note_activity() noexcept { trimmer_bell_.ring(); }

  // Each worker numbers its own fibers, in steps that leave room for the others' and for these.
  [[nodiscard]] unsigned id_step() const noexcept { return topology().seats() + 1; }
  std::uint64_t new_fiber_id() noexcept {
    return next_id_.fetch_add(id_step(), std::memory_order_relaxed);
  }

  // Places a new or a woken fiber, from a thread that is not one of the workers.
  void place_from_outside(Fiber& fiber) noexcept;

  // Has the helper thread act on it after `span`, unless it is cancelled through reminders().
  void remind(Reminder& reminder, Duration span) noexcept;
  Reminders& reminders() noexcept { return reminders_; }

  [[nodiscard]] const Config& config() const noexcept { return config_; }
  [[nodiscard]] const Topology& topology() const noexcept { return shared.topology; }
  [[nodiscard]] Remote& remote(WorkerId id) const noexcept { return shared.remote(id); }
  [[nodiscard]] Resources& resources(WorkerId id) const noexcept { return *resources_[index(id)]; }
  [[nodiscard]] bool is_checked() const noexcept { return config_.describe_caller != nullptr; }
  [[nodiscard]] bool is_in_forked_child() const noexcept { return fork_detector_.has_forked(); }
  [[nodiscard]] const os::Alarm& alarm(ShardId id) const noexcept { return alarms_[index(id)]; }
  [[nodiscard]] const os::Alarm& watchdog() const noexcept { return watchdog_; }
  [[nodiscard]] WorkerId worker_on(unsigned cpu) const noexcept {
    return cpu < workers_by_cpu_.size() ? workers_by_cpu_[cpu].get() : no_worker;
  }
  os::Helper& helper() noexcept { return helper_; }
  BlockPool& block_pool() noexcept { return block_pool_; }
  StackPool& stack_pool(WorkerId id) noexcept { return stack_pools_[topology().seat(id).memory]; }

  [[nodiscard]] Policy policy() const noexcept;
  void set_policy(const Policy& policy) noexcept;

  // Workers adopt a trace as they do a policy. The second returns the one before.
  [[nodiscard]] std::shared_ptr<Trace> trace() const noexcept;
  std::shared_ptr<Trace> exchange_trace(std::shared_ptr<Trace> trace) noexcept;

  // For core::Spares::review().
  bool start_spare(WorkerId id) noexcept;
  [[nodiscard]] Duration cpu_time(WorkerId id) const noexcept {
    return os::cpu_time_of(resources(id).thread);
  }
  [[nodiscard]] bool is_asleep(WorkerId id) const noexcept {
    return resources(id).probe.is_asleep();
  }

  // One for each worker.
  void assign(std::span<const Duty> duties) noexcept;

  [[nodiscard]] Stats stats() const noexcept;
  [[nodiscard]] Stats outside_stats() const noexcept;  // of the threads that are not workers
  [[nodiscard]] std::uint64_t total(Count count) const noexcept;

  core::Shared<LiveHost> shared;

  Hint<bool> has_told_worker_numbers;  // see sync/worker_number.cpp

  std::atomic<unsigned> borrowers{0};  // fibers in cooperative(), if it calls no spares

  // Waits that no cancellation can end. drain() notifies them once it has lasted for a second.
  struct {
    SpinLock lock;
    WaitQueue waiters;
  } stragglers;

 private:
  // What the threads on one CPU write when they are not workers. The fiber that such a thread wakes
  // may end at once, and the runtime with it, so the thread is counted until it has left.
  struct alignas(os::cache_span) Entrance {
    std::atomic<unsigned> inside{0};
    Counters counters;
  };

  std::future<void> start_thread(WorkerId id);
  void run_thread(WorkerId id, std::promise<void> ready) noexcept;
  void review_spares() noexcept;
  bool monitor() noexcept;
  bool call_spares() noexcept;
  bool trim() noexcept;
  void stop() noexcept;
  [[gnu::cold]] void check_room(StackClass size);

  Config config_;
  os::ForkDetector fork_detector_;
  Hint<bool> short_of_stacks_;
  std::atomic<bool> is_tracing_{false};
  os::Bell trimmer_bell_;
  std::vector<Hint<WorkerId>> workers_by_cpu_;  // of those that are pinned
  std::vector<os::Alarm> alarms_;
  os::Alarm watchdog_;
  std::vector<Entrance> entrances_;
  std::deque<StackPool> stack_pools_;
  std::vector<std::unique_ptr<Resources>> resources_;

  alignas(os::cache_span) mutable SpinLock settings_lock_;
  std::shared_ptr<Trace> trace_;
  std::atomic<std::size_t> fibers_{0};  // counted only under a limit
  std::atomic<std::uint64_t> next_id_{1};

  alignas(os::cache_span) Reminders reminders_;

  alignas(os::cache_span) BlockPool block_pool_;
  std::mutex outside_mutex_;
  StackFactory outside_stacks_;
  std::latch may_begin_{1};
  std::atomic<unsigned> threads_started_{0};
  std::vector<std::thread> threads_;
  std::future<void> newest_spare_;  // valid until its thread is known to be ready
  core::Spares<LiveHost> spares_{shared};
  os::Helper helper_{config_.settle_helper};
  std::list<os::Helper::Assignment> chores_;
};

}  // namespace hearth::detail
