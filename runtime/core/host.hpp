// The scheduler, written once over a Host.
//
// policy/ decides, and this directory carries the decisions out. It has no thread, clock, stack or
// system call of its own: a Host supplies them. runtime/sched is the live host, and bench/sim the
// simulated one, so a figure or a property from the simulator is one of the code that servers run.
//
//   shared.hpp     what all workers share, and remote.hpp the part of one that others may touch
//   local.hpp      one worker's own state, with its run_list and run_clock. These work on it:
//     meter        turns readings of the clock into records
//     reserver     keeps the worker for the fiber that left it
//     homing       takes visits to their homes
//     placer       sends woken and new fibers to workers
//     thief        takes other workers' fibers, timers and I/O
//   worker.hpp     joins those into the steps from one fiber to the next
//   idler.hpp      spins, searches and parks
//   spares.hpp     calls and dismisses spare threads, when the host's watchdog rings
//
// A host drives each worker with this loop, and runs the fibers in whatever way it has:
//
//   while (Fiber* fiber = idler.wait_for_work())
//     for (; fiber != nullptr; fiber = worker.block()) { worker.begin_run(*fiber); run it; }
#pragma once

#include <concepts>
#include <hearth/options.hpp>
#include <hearth/stats.hpp>

#include "lockfree/memory.hpp"
#include "observe/trace.hpp"
#include "os/error.hpp"
#include "policy/follow.hpp"
#include "policy/io.hpp"
#include "policy/kind.hpp"
#include "policy/warmth.hpp"

namespace hearth::detail::core {

// The scheduler's part of a fiber. It belongs to whoever holds the fiber: its worker, its waker, or
// the queue that it is in.
struct Entity {
  [[nodiscard]] policy::FiberKey key() const noexcept {
    return policy::FiberKey{reinterpret_cast<std::uintptr_t>(this)};
  }

  [[nodiscard]] FiberStats stats() const noexcept {
    return {record.short_sleep(), record.run(), record.move_cost(), moves};
  }

  Instant stopped_at = never;  // when its last run ended
  Instant due{};               // when it became runnable
  policy::FiberRecord record;
  std::uint32_t moves = 0;
  policy::Span patience{};  // while in an inbox
  bool was_woken = false;   // rather than new, or yielding
  bool serves_event =
      false;  // it follows from a timer, I/O or another thread, with no queueing between
  Priority priority = Priority::normal;
  bool pinned = false;
  bool is_at_home = false;  // from a visit's journey until it runs there
  bool waits_out_window = false;
  bool goes_first = false;  // in its worker's queue, from its wakeup to the end of that run
  policy::PacketSource packet_source;
  std::uint8_t kind = 0;  // the number of its type of callable
  policy::Life life;
  policy::Allowance allowance;
  WorkerId left = no_worker;           // for a home, since its last wait for a socket
  Hint<std::uint32_t> spawn_position;  // in its spawner's queue
};

// One thread's access to the machine. Others may call its Poller and its Doorbell.
template <class H>
concept Host = requires(H host, H::Fiber fiber, H::Poller poller, H::Doorbell bell, Instant time) {
  requires std::derived_from<typename H::Fiber, Entity>;
  typename Word<int, typename H::Memory>;
  fiber.word, fiber.next_in_inbox, fiber.group, fiber.home;
  time = host.now();
  host.may_skip_clock();
  host.cpu_time();  // that its thread has had
  host.spin(time);  // a pause that ends by `time`, or sooner if work comes
  host.set_alarm(ShardId{}, Duration{}), host.clear_alarm(ShardId{});  // see lockfree/watch.hpp
  host.set_watchdog(Duration{});                                       // see lockfree/watchdog.hpp
  host.unparked();        // news that the runtime is active
  host.adopt_settings();  // whatever else changes as a policy does
  host.is_tracing(), host.trace(TraceEvent{}, &fiber);
  poller.is_in_use(), poller.may_have_work(time), poller.poll(policy::Effort{}, time, time);
  poller.exclude_others(), poller.wait(Duration{}), poller.finish_wait(time);
  poller.interrupt(), poller.take_alarm();  // see sched/poller.hpp
  bell.ring();                              // wakes the monitor
};

template <class H>
void require(bool invariant, const char* what) noexcept {
  if (H::checks_invariants && !invariant) os::die(what);
}

}  // namespace hearth::detail::core
