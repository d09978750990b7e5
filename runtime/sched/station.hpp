// The part of a worker that other threads may touch. All that is needed to run a worker's fibers
// without it is here: that is what lets an idle worker take over from a stuck one.
#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <vector>

#include "fiber/fiber.hpp"
#include "fiber/registry.hpp"
#include "lockfree/inbox.hpp"
#include "lockfree/park_gate.hpp"
#include "lockfree/run_queue.hpp"
#include "lockfree/slot.hpp"
#include "observe/counters.hpp"
#include "os/cpu.hpp"
#include "policy/fairness.hpp"
#include "sched/hint.hpp"
#include "sched/poller.hpp"
#include "sched/timers.hpp"

namespace hearth::detail {

class Worker;

struct Station {  // NOLINT(clang-analyzer-optin.performance.Padding): grouped by who writes
  static constexpr unsigned most_mapped = 1024;  // the map's size is the square of this

  Station(std::unique_ptr<Poller> io, unsigned workers)
      : poller{std::move(io)}, arrivals(workers <= most_mapped ? workers : 0) {}

  RunQueue<Fiber>& queue(Priority priority) noexcept { return queues[policy::rank(priority)]; }

  [[nodiscard]] policy::Waiting queued_by_priority() const noexcept {
    return {queues[0].size(), queues[1].size(), queues[2].size()};
  }

  [[nodiscard]] std::size_t queued() const noexcept {
    return queues[0].size() + queues[1].size() + queues[2].size();
  }

  [[nodiscard]] std::size_t waiting() const noexcept {
    return queued() + (next.empty() ? 0 : 1) + (inbox.empty() ? 0 : 1);
  }

  // Ends the worker's sleep, if it is in one. Call it after publishing what the worker should find.
  void rouse() noexcept {
    if (gate.knock()) poller->interrupt();
  }

  // Written by other threads.
  alignas(os::cache_span) Inbox<Fiber> inbox;
  ParkGate gate;
  std::atomic<WorkerId> tip{no_worker};  // a worker that has something to steal
  std::unique_ptr<Poller> poller;

  // Written by the worker as it runs.
  alignas(os::cache_span) Slot<Fiber> next;  // runs before the queues
  Hint<Instant> run_should_end;
  Hint<Instant> polled_at;
  Hint<Instant> attended_at;  // when a fiber last gave the worker a chance to do anything else
  Hint<Duration> mean_run;
  Hint<Instant> load_measured_at;
  Hint<policy::Load> load;
  std::array<RunQueue<Fiber>, policy::priority_count> queues;

  alignas(os::cache_span) Timers timers;

  alignas(os::cache_span) Hint<Instant> reserved_until;
  Hint<policy::FiberKey> reserved_for;
  Hint<Duration> reserved_stake;
  Hint<Instant> idle_since;  // `never` while busy
  Hint<Instant> busy_since;

  // Seldom touched by others.
  alignas(os::cache_span) Registry registry;
  std::atomic<Worker*> worker{nullptr};  // from its start until the scheduler stops
  Counters counters;
  std::vector<Hint<std::uint32_t>> arrivals;  // woken fibers that came from each other worker
};

}  // namespace hearth::detail
