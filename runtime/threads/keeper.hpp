// The helper thread that does for the program's threads what they cannot do in the middle of a
// system call: it makes their runtime and their fibers. It also sends back those that hold a worker
// for long, where the kernel can preempt them.
#pragma once

#include <sys/types.h>

#include <hearth/detail/time.hpp>

#include "lockfree/memory.hpp"
#include "os/cpu.hpp"
#include "threads/crowding.hpp"
#include "topology/ids.hpp"

namespace hearth::detail {

class FiberThread;
class Scheduler;

// What the keeper watches of one worker.
struct alignas(os::cache_span) WorkerWatch {
  void vacate() noexcept { thread.set(0); }

  bool take_overdue() noexcept {
    if (!is_overdue.get()) return false;
    is_overdue.set(false);
    return true;
  }

  Hint<pid_t> thread;  // the worker's, while a thread's own code runs there
  Hint<std::uint32_t> calls;
  Hint<bool> is_overdue;
  Hint<Instant> crowded_at;
  std::uint32_t calls_seen = 0;  // the keeper's own
};

namespace keeper {

// Before each new thread of the program. Starts the keeper and its runtime, unless they are there.
void start() noexcept;

// Ends the runtime and the keeper for good, and returns once they have gone.
void retire(const char* why) noexcept;

void forget_in_child() noexcept;

// The rest take none of libc's locks.

[[nodiscard]] bool is_running() noexcept;

// Whether threads are to run on that runtime.
[[nodiscard]] bool is_host(const Scheduler& scheduler) noexcept;

// Whether the caller has the CPUs and the priority that the workers have.
[[nodiscard]] bool has_common_settings() noexcept;

// Asks for a fiber. The caller has taken a share of the thread for it.
void apply(FiberThread& fiber_thread) noexcept;

// For a thread's own code, as it begins to run on that worker.
WorkerWatch& watch_worker(WorkerId worker, pid_t thread) noexcept;

// That worker is crowded out, of so many, some of which are off duty. See crowding.hpp.
void note_crowding(WorkerId worker, unsigned workers, unsigned off_duty, Instant now) noexcept;
Crowding& crowding() noexcept;

void note_thread_exit() noexcept;

}  // namespace keeper
}  // namespace hearth::detail
