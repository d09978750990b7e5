// libc reads clocks through the vDSO, which cannot be patched, so clock_gettime() is defined here.
//
// A thread's CPU time includes what it has spent on workers. Inside cooperative(), virtual time is
// added to the real, since a library that has been told of a timeout looks at the clock to be sure.
#include "hooks/clocks.hpp"

#include "hooks/call.hpp"
#include "hooks/trap.hpp"
#include "os/clock.hpp"
#include "os/original.hpp"
#include "sched/wait.hpp"

namespace hearth::detail {
namespace {

constexpr Original<"clock_gettime", int(clockid_t, timespec*) noexcept> libc_clock_gettime;

// The first call might otherwise be a signal handler's.
[[gnu::constructor]] void find_libc_clock() { decltype(libc_clock_gettime)::find(); }

const VirtualClock* virtual_clock() noexcept {
  const Worker* worker = fiber_worker();
  return worker != nullptr ? worker->scheduler().config().virtual_clock.get() : nullptr;
}

Duration virtual_lead() noexcept {
  const VirtualClock* clock = virtual_clock();
  return clock != nullptr ? clock->elapsed() : Duration::zero();
}

Duration time_until(clockid_t clock, const timespec& time) noexcept {
  timespec now{};
  libc_clock_gettime(clock, &now);
  return span_of(time) - span_of(now) - virtual_lead();
}

// The kernel's numbering, in which 0 is the caller.
std::optional<pid_t> thread_of(clockid_t clock) noexcept {
  constexpr int per_thread = 4;
  if (clock == CLOCK_THREAD_CPUTIME_ID) return 0;
  return clock < 0 && (clock & per_thread) != 0 ? std::optional{~(clock >> 3)} : std::nullopt;
}

[[gnu::noinline]] int read_adjusted(clockid_t clock, timespec* time) noexcept {
  const std::optional<pid_t> thread = thread_of(clock);
  CallHandler* handler = thread ? current_call_handler() : nullptr;
  // A system call takes a thread that is on a worker to its own kernel thread.
  const long failed = handler != nullptr ? ::syscall(SYS_clock_gettime, clock, time)
                                         : libc_clock_gettime(clock, time);
  if (failed != 0) return -1;
  Duration more{};
  if (handler != nullptr) more = handler->time_on_workers(thread.value_or(0));
  if (clock == CLOCK_MONOTONIC || clock == CLOCK_REALTIME) more = virtual_lead();
  *time = os::as_timespec(span_of(*time) + more);
  return 0;
}

}  // namespace

bool is_time_virtual() noexcept { return virtual_clock() != nullptr; }

Instant instant_of(clockid_t clock, const timespec& time) noexcept {
  if (clock == CLOCK_MONOTONIC && !is_time_virtual()) return Instant{span_of(time)};
  return from_now(time_until(clock, time));
}

bool has_passed(clockid_t clock, const timespec& time) noexcept {
  return time_until(clock, time) <= Duration::zero();
}

}  // namespace hearth::detail

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" int clock_gettime(clockid_t clock, timespec* time) noexcept {
  namespace hd = hearth::detail;
  if (hd::os::may_be_threads_clock(clock) || hd::hearth_caller.has_virtual_time) [[unlikely]] {
    return hd::read_adjusted(clock, time);
  }
  return hd::libc_clock_gettime(clock, time);
}
