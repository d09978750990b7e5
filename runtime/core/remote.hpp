// The part of a worker that other threads may touch. All that is needed to run a worker's fibers
// without it is here: that is what lets an idle worker take over from a stuck one.
#pragma once

#include <array>
#include <memory>
#include <vector>

#include "core/host.hpp"
#include "core/timers.hpp"
#include "lockfree/inbox.hpp"
#include "lockfree/park_gate.hpp"
#include "lockfree/run_queue.hpp"
#include "observe/counters.hpp"
#include "os/cpu.hpp"
#include "policy/fairness.hpp"

namespace hearth::detail::core {

template <Host H>
struct Remote {  // NOLINT(clang-analyzer-optin.performance.Padding): grouped by who writes
  using Fiber = H::Fiber;
  using Memory = H::Memory;
  using Queue = RunQueue<Fiber, Memory>;

  static constexpr unsigned most_mapped = 1024;  // the map's size is the square of this

  Remote(const Topology& topology, WorkerId id)
      : inactive{topology.is_spare(id)},
        arrivals(topology.workers() <= most_mapped ? topology.workers() : 0) {
    number.set(topology.is_spare(id) ? WorkerId{} : id);
  }

  Queue& queue(Priority priority) noexcept { return queues[policy::rank(priority)]; }

  [[nodiscard]] policy::Waiting queued_by_priority() const noexcept {
    return {queues[0].size(), queues[1].size(), queues[2].size()};
  }

  [[nodiscard]] std::size_t queued() const noexcept {
    return queues[0].size() + queues[1].size() + queues[2].size();
  }

  [[nodiscard]] std::size_t waiting() const noexcept {
    return queued() + (next.empty() ? 0 : 1) + (inbox.empty() ? 0 : 1);
  }

  [[nodiscard]] bool is_busy() const noexcept { return idle_since.get() == never; }
  [[nodiscard]] bool is_stuck(Instant now, Duration after = tuning::stuck_after) const noexcept {
    return is_busy() && now - attended_at.get() >= after;
  }

  // Ends the worker's sleep, if it is in one. Call it after publishing what the worker should find.
  void unpark() noexcept {
    if (gate.knock()) poller->interrupt();
  }

  // The next switch, or call that can give way, will read the clock, unless one is under way.
  void demand_clock_read() noexcept {
    runs_to_skip.set(0);
    calls_until_read.set(1);
  }

  // Written by other threads.
  alignas(os::cache_span) Inbox<Fiber, Memory> inbox;
  ParkGate<Memory> gate;
  Word<WorkerId, Memory> victim{no_worker};  // a worker that has something for this one to steal
  Word<bool, Memory> inactive;    // it must run no fiber that another could: see spares.hpp
  Hint<bool, Memory> is_surplus;  // the process has no CPU for it
  Hint<WorkerId, Memory> number;  // its own, or of the worker that a spare stands in for
  std::unique_ptr<typename H::Poller> poller;  // from before the gate first opens

  // Written by the worker as it runs. What a thief reads at each look fills the first line.
  alignas(os::cache_span) Slot<Fiber, Memory> next;  // runs before the queues
  Hint<Instant, Memory> run_should_end;
  Hint<Instant, Memory> polled_at;
  Hint<Duration, Memory> mean_run;
  Timers<Fiber, Memory> timers;
  Hint<Instant, Memory> attended_at;  // when a fiber last gave it a chance to do anything else
  Hint<Instant, Memory> load_measured_at;
  Hint<policy::Load, Memory> load;

  alignas(os::cache_span) std::array<Queue, policy::priority_count> queues;

  alignas(os::cache_span) Hint<Instant, Memory> reserved_until;
  Hint<policy::FiberKey, Memory> reserved_for;
  Hint<Duration, Memory> reserved_move_cost;
  Hint<Instant, Memory> idle_since;  // `never` while busy
  Hint<Instant, Memory> busy_since;
  Word<bool, Memory> skips_reads{false};  // and so needs the monitor

  // Seldom touched by others.
  alignas(os::cache_span) Hint<unsigned, Memory> runs_to_skip;
  Hint<unsigned, Memory> calls_until_read;
  Hint<Duration, Memory> long_run;  // which few of its runs exceed
  Hint<Instant, Memory> shares_cpu_until;
  Counters counters;
  std::vector<Hint<std::uint32_t>> arrivals;  // woken fibers that came from each other worker
};

}  // namespace hearth::detail::core
