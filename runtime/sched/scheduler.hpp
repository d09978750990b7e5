// A runtime's shared state, and the life of its worker threads.
#pragma once

#include <atomic>
#include <deque>
#include <exception>
#include <functional>
#include <hearth/policy.hpp>
#include <hearth/stats.hpp>
#include <latch>
#include <memory>
#include <thread>
#include <vector>

#include "fiber/block_pool.hpp"
#include "fiber/stack_pool.hpp"
#include "lockfree/idle_set.hpp"
#include "lockfree/watch.hpp"
#include "observe/trace.hpp"
#include "os/mapping.hpp"
#include "sched/blocking_pool.hpp"
#include "sched/clock.hpp"
#include "sched/station.hpp"
#include "topology/topology.hpp"

namespace hearth::detail {

class Scheduler {  // NOLINT(clang-analyzer-optin.performance.Padding): grouped by who writes
 public:
  using ExceptionHandler = decltype(Failure::handler);

  struct Config {
    std::vector<HardwareThread> threads;
    Policy policy;
    StackClass stack_class{};
    ExceptionHandler on_unhandled_exception;
    Clock clock{};
    std::size_t max_fibers = unbounded;
    // Both run on each new worker's thread, in this order, before it allocates anything.
    std::function<void(const HardwareThread&)> settle_thread;
    std::function<std::unique_ptr<Poller>()> make_poller;
    std::shared_ptr<BlockingPool> blocking_pool;
  };

  // Marks a thread other than a worker as using the scheduler. The fiber that such a thread wakes
  // may end at once, and the runtime with it, while the thread is still rousing a worker.
  class Visit {
   public:
    explicit Visit(Scheduler& scheduler) noexcept : visitors_{scheduler.visitors_} { ++visitors_; }
    Visit(const Visit&) = delete;
    Visit& operator=(const Visit&) = delete;
    ~Visit() { --visitors_; }

   private:
    std::atomic<unsigned>& visitors_;
  };

  explicit Scheduler(Config config);
  Scheduler(const Scheduler&) = delete;
  Scheduler& operator=(const Scheduler&) = delete;
  ~Scheduler();

  // Cancels every fiber, present and future, and waits until none is left. Returns false if `until`
  // came first.
  bool drain(Instant until = never) noexcept;

  // Throws std::system_error if there can be no more fibers of this size.
  void admit_fiber(StackClass size) {
    if (config_.max_fibers != unbounded || short_of_stacks_.get()) [[unlikely]] {
      check_room(size);
    }
  }

  void release_fiber() noexcept {
    if (config_.max_fibers != unbounded) [[unlikely]] {
      --fibers_;
    }
  }

  void note_stack_shortage() noexcept { short_of_stacks_.set(true); }

  // Each worker numbers its own fibers, in steps that leave room for the others' and for these.
  [[nodiscard]] unsigned id_step() const noexcept { return topology_.workers() + 1; }
  std::uint64_t new_fiber_id() noexcept {
    return next_id_.fetch_add(id_step(), std::memory_order_relaxed);
  }

  [[nodiscard]] const Config& config() const noexcept { return config_; }
  [[nodiscard]] const Topology& topology() const noexcept { return topology_; }
  [[nodiscard]] Station& station(WorkerId id) const noexcept { return *stations_[index(id)]; }
  [[nodiscard]] bool is_stopping() const noexcept { return stopping_.load(); }
  [[nodiscard]] bool is_in_forked_child() const noexcept { return fork_.forked(); }
  IdleSet& idle_set() noexcept { return idle_set_; }
  Watch& watch() noexcept { return watch_; }
  Hint<Instant>& next_sweep() noexcept { return next_sweep_; }
  BlockDepot& block_depot() noexcept { return block_depot_; }
  StackPool& stack_pool(WorkerId id) noexcept { return stack_pools_[topology_.seat(id).memory]; }
  Counters& visitors_counters() noexcept { return visitors_counters_; }

  [[nodiscard]] Policy policy() const noexcept;
  [[nodiscard]] unsigned policy_version() const noexcept { return policy_version_.load(); }
  void set_policy(const Policy& policy) noexcept;

  // Workers adopt a trace as they do a policy. The second returns the one before.
  [[nodiscard]] std::shared_ptr<Trace> trace() const noexcept;
  std::shared_ptr<Trace> exchange_trace(std::shared_ptr<Trace> trace) noexcept;

  // The next worker in a round-robin.
  WorkerId next_turn() noexcept {
    return static_cast<WorkerId>(turn_.fetch_add(1, std::memory_order_relaxed) %
                                 topology_.workers());
  }

  // Hands a runnable fiber to another thread's worker. Thieves may take it after `patience`.
  void send(WorkerId to, Fiber& fiber, Duration patience) noexcept;

  // Asks an idle worker to look at `victim`.
  void call_thief(WorkerId thief, WorkerId victim) noexcept;

  // Makes sure that a parked worker wakes, to take up the watch.
  void call_watcher() noexcept;

  [[nodiscard]] std::uint64_t total(Count count) const noexcept;
  [[nodiscard]] Stats stats() const noexcept;
  [[nodiscard]] pthread_t thread_of(WorkerId id) noexcept {
    return threads_[index(id)].native_handle();
  }

 private:
  void run_worker(WorkerId id, std::exception_ptr& error) noexcept;
  void stop() noexcept;
  void check_room(StackClass size);
  void announce_settings() noexcept;

  Config config_;
  Topology topology_;
  std::vector<std::unique_ptr<Station>> stations_;
  IdleSet idle_set_;
  os::ForkDetector fork_;
  std::atomic<bool> stopping_{false};
  std::atomic<unsigned> policy_version_{0};

  Hint<bool> short_of_stacks_;

  Watch watch_;
  Hint<Instant> next_sweep_;

  alignas(os::cache_span) mutable SpinLock policy_lock_;  // guards config_.policy and the trace
  std::shared_ptr<Trace> trace_;
  std::atomic<std::size_t> fibers_{0};  // counted only under a limit
  std::atomic<std::uint64_t> next_id_{1};
  std::atomic<unsigned> turn_{0};
  std::atomic<unsigned> visitors_{0};
  Counters visitors_counters_;

  alignas(os::cache_span) BlockDepot block_depot_;
  os::Mapping signal_stacks_;
  std::deque<StackPool> stack_pools_;
  std::latch stations_built_;
  std::latch verdict_{1};
  std::vector<std::thread> threads_;
};

}  // namespace hearth::detail
