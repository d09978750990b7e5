// The plainest host of runtime/core: a clock that the test moves, and no threads. The test plays
// each worker in turn.
#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <string>

#include "core/idler.hpp"
#include "core/spares.hpp"
#include "support/model.hpp"

namespace hearth::test {

struct PlainHost {
  struct Fiber : core::Entity {
    WaitWord word;
    Fiber* next_in_inbox = nullptr;
    core::Group<RealMemory>* group = nullptr;
    core::Home<RealMemory>* home = nullptr;
  };

  struct Poller {
    [[nodiscard]] bool is_in_use() const { return on_poll != nullptr; }
    static bool may_have_work(Instant /*now*/) { return false; }
    bool poll(Effort /*effort*/, Instant /*now*/, Instant /*horizon*/) { return on_poll(); }
    [[nodiscard]] bool exclude_others() const { return on_park(), true; }
    void wait(Duration limit) const { on_wait(limit); }
    static bool finish_wait(Instant /*now*/) { return false; }
    static bool take_alarm() { return false; }
    void interrupt() const { on_interrupt(); }

    std::function<bool()> on_poll;
    std::function<void()> on_park = [] {};  // after the last look, with the gate still open
    std::function<void(Duration)> on_wait;
    std::function<void()> on_interrupt = [] {};
  };

  struct Doorbell {
    void ring() { ++rings; }
    int rings = 0;
  };

  using Memory = RealMemory;
  static constexpr bool checks_invariants = true;

  [[nodiscard]] Instant now() const { return ++world->reads, world->time; }
  [[nodiscard]] Duration cpu_time() const { return world->time.time_since_epoch() - world->lost; }
  void spin(Instant until) const { world->time = std::max(world->time + 25ns, until); }
  void set_alarm(ShardId /*shard*/, Duration span) const { world->alarm_at = world->time + span; }
  void clear_alarm(ShardId /*shard*/) const { world->alarm_at = never; }
  void set_watchdog(Duration span) const { world->watchdog_at = world->time + span, ++world->sets; }
  static void unparked() {}
  static void adopt_settings() {}
  static bool may_skip_clock() noexcept { return true; }
  static bool is_tracing() { return false; }
  static void trace(const TraceEvent& /*event*/, const Fiber* /*fiber*/) {}

  PlainHost* world = this;  // of which each worker's is a copy
  Instant time = start;
  Instant alarm_at = never;  // of any shard
  Duration lost{};           // to other processes
  Instant watchdog_at = never;
  int reads = 0;
  int sets = 0;  // of the watchdog
};

// Every worker starts between two fibers, and so is neither idle nor parked. No spare has started.
struct PlainMachine {
  using Fiber = PlainHost::Fiber;
  using Worker = core::Worker<PlainHost>;

  explicit PlainMachine(const std::string& description, unsigned most_spares = 0)
      : shared{Topology{Machine::load(description).threads(), most_spares}, Policy{}} {
    for (const WorkerId id : shared.topology.all_seats()) {
      shared.add_remote(id).poller = std::make_unique<PlainHost::Poller>();
    }
    for (unsigned id = 0; id < shared.topology.workers(); ++id) {
      workers.emplace_back(host, shared, w(id)).remote.idle_since.set(never);
      workers.back().remote.attended_at.set(host.time);
    }
  }

  Worker& operator[](unsigned worker) { return workers[worker]; }

  Fiber& new_fiber() {
    fibers.emplace_back().due = host.time;
    fibers.back().stopped_at = host.time;
    return fibers.back();
  }

  Fiber& run_new_fiber(unsigned worker) {
    Fiber& fiber = new_fiber();
    fiber.record.last = w(worker);
    workers[worker].begin_run(fiber);
    return fiber;
  }

  bool tick_monitor() { return core::cut_counts_short(shared); }
  bool review_spares() { return spares.review(host.time, *this); }

  bool start_spare(WorkerId spare) {
    if (index(spare) == workers.size()) workers.emplace_back(host, shared, spare);
    return true;
  }
  [[nodiscard]] bool is_asleep(WorkerId /*id*/) const { return threads == Threads::asleep; }
  [[nodiscard]] Duration cpu_time(WorkerId /*id*/) const {
    return threads == Threads::computing ? host.time.time_since_epoch() : Duration{};
  }

  enum class Threads { asleep, computing, preempted } threads = Threads::asleep;
  PlainHost host;
  std::deque<Fiber> fibers;
  core::Shared<PlainHost> shared;
  std::deque<Worker> workers;
  core::Spares<PlainHost> spares{shared};
};

}  // namespace hearth::test
