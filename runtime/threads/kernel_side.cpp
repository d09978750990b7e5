// The calls that the program's threads make on their kernel threads: some take them to a worker,
// and some change what hearth may do.
#include <linux/close_range.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include <cstdlib>

#include "fiber/sanitizers.hpp"
#include "hooks/serve.hpp"
#include "hooks/trap.hpp"
#include "os/clock.hpp"
#include "os/own_descriptors.hpp"
#include "os/own_thread.hpp"
#include "threads/fiber_thread.hpp"
#include "threads/keeper.hpp"
#include "threads/report.hpp"
#include "threads/thread_record.hpp"

namespace hearth::detail {
namespace {

struct ThreadState {
  FiberThread* fiber_thread = nullptr;
  std::optional<ThreadRecord> record;  // from its first wait
  std::int64_t yields = 0;  // on its kernel thread, which the kernel does not count as waits
  bool has_tried = false;   // to leave, since its record last heard
  bool is_bound = false;    // to its kernel thread, for good
};

// NOLINTBEGIN(cppcoreguidelines-avoid-non-const-global-variables): a call brings no context
[[gnu::tls_model("initial-exec")]] constinit thread_local ThreadState thread_state;
constinit std::atomic<std::int64_t> first_spell{ThreadRecord::shortest_spell};
constinit bool is_eager = false;  // for tests: threads leave at every wait, whatever it costs
// NOLINTEND(cppcoreguidelines-avoid-non-const-global-variables)

// The kernel would think that stack free while the thread sleeps on another.
bool is_on_signal_stack() noexcept {
  stack_t stack{};
  os::system_call(SYS_sigaltstack, nullptr, &stack);
  return (stack.ss_flags & SS_ONSTACK) != 0;
}

void settle_in(ThreadState& self, ThreadRecord& record) noexcept {
  self.is_bound = !give_up_rseq();
  if (self.is_bound) return tallies::note(Cause::own_settings, 0);
  self.fiber_thread = FiberThread::make(is_eager ? nullptr : &record);
  if (self.fiber_thread != nullptr) tallies::enrol(self.fiber_thread->tally);
}

std::int64_t count_switches() noexcept {
  rusage usage{};
  os::system_call(SYS_getrusage, RUSAGE_THREAD, &usage);
  return usage.ru_nvcsw + thread_state.yields;
}

// If the answer is true, the caller is on a worker.
bool tries_to_leave(ThreadState& self, const Call& call) noexcept {
  if (!self.record) self.record.emplace(first_spell);
  if (std::exchange(self.has_tried, false)) self.record->end_stay();
  if (call.number() == SYS_sched_yield) ++self.yields;
  if (!is_eager && !self.record->is_due_to_leave(count_switches)) return false;
  if (keeper::crowding().keeps_threads_back(os::now()) || !is_served_wait(call)) return false;
  if (self.fiber_thread == nullptr) settle_in(self, *self.record);
  if (self.fiber_thread == nullptr || is_on_signal_stack()) return false;
  self.has_tried = true;
  if (!keeper::has_common_settings()) {
    tallies::note(Cause::own_settings, 0);
    return false;
  }
  // It is counted here, since a worker that is crowded out would be late in doing so.
  keeper::crowding().note_leaving(os::now());
  if (self.fiber_thread->get_fiber() && self.fiber_thread->leave(call)) return true;
  keeper::crowding().note_return();
  return false;
}

bool goes_to_worker(const Call& call) noexcept {
  ThreadState& self = thread_state;
  if (os::is_own_thread || self.is_bound || !keeper::is_running() || !may_be_wait(call))
    return false;
  if (tries_to_leave(self, call)) return true;
  if (self.fiber_thread == nullptr) return false;
  stop_watching(call);
  Hint<std::uint64_t>& waits = self.fiber_thread->tally.waits_on_kernel_threads;
  if (is_served_wait(call)) waits.set(waits.get() + 1);
  return false;
}

void end_thread() noexcept {
  if (thread_state.record) first_spell = thread_state.record->revise(first_spell, count_switches());
  if (FiberThread* fiber_thread = std::exchange(thread_state.fiber_thread, nullptr)) {
    os::system_call(SYS_prctl, PR_GET_NAME, fiber_thread->tally.name.data());
    tallies::withdraw(fiber_thread->tally);
    fiber_thread->depart();
  }
  thread_state.is_bound = true;
  if (!os::is_own_thread) tallies::note_end_of_thread();
  keeper::note_thread_exit();
}

Duration own_time_on_workers() noexcept {
  const FiberThread* fiber_thread = thread_state.fiber_thread;
  return fiber_thread != nullptr ? fiber_thread->tally.time_on_workers.get() : Duration::zero();
}

Verdict read_own_usage(Call& call) noexcept {
  const long result = call.make();
  if (result == 0) {
    timeval& time = call.argument<rusage*>(1)->ru_utime;
    const timespec sum =
        os::as_timespec(span_of({time.tv_sec, time.tv_usec * 1000}) + own_time_on_workers());
    time = {sum.tv_sec, sum.tv_nsec / 1000};
  }
  return call.finish(result);
}

// Calls that give the thread something of its own, which a worker would lack.
bool binds_thread(const Call& call) noexcept {
  const long number = call.number();
#ifdef SYS_arch_prctl
  constexpr int reads_shadow_stack_status = 0x5005;  // as each new Runtime does
  if (number == SYS_arch_prctl) return call.argument<int>(0) != reads_shadow_stack_status;
#endif
  if (number == SYS_rseq) return call.argument<const void*>(0) != libcs_rseq_area();
  return number == SYS_setfsuid || number == SYS_setfsgid || number == SYS_capset ||
         number == SYS_pkey_alloc;
}

// On aarch64, a thread's code cannot go on where one of these differs.
bool changes_processor_mode(int option) noexcept {
  return option == PR_PAC_RESET_KEYS || option == PR_PAC_SET_ENABLED_KEYS ||
         option == PR_SET_TAGGED_ADDR_CTRL || option == PR_SVE_SET_VL;
}

// Calls that give it something that its offspring inherit too, or that want hearth out of the way.
const char* objection_to(const Call& call) noexcept {
  switch (call.number()) {
    case SYS_prctl:
      if (changes_processor_mode(call.argument<int>(0)))
        return "it gives a thread pointer keys, memory tags or a vector length of its own";
      if (call.argument<int>(0) != PR_SET_SECCOMP) return nullptr;
      [[fallthrough]];
    case SYS_seccomp:
    case SYS_landlock_restrict_self:
      return "it restricts its own system calls";
    case SYS_close_range:
      if ((call.argument<unsigned>(2) & CLOSE_RANGE_UNSHARE) == 0) return nullptr;
      [[fallthrough]];
    case SYS_unshare:
    case SYS_setns:
      return "it gives a thread descriptors or namespaces of its own";
#ifdef SYS_dup2
    case SYS_dup2:
#endif
    case SYS_dup3:
      return os::own_descriptors::contains(call.argument<int>(1))
                 ? "it wants a descriptor number that hearth was using"
                 : nullptr;
    default:
      return nullptr;
  }
}

class FiberThreadHandler final : public CallHandler {
 public:
  void on_call(Call& call) noexcept override {
    goes_to_worker(call) ? this_caller().guest.load()->carry(call) : finish_on_kernel_thread(call);
  }

  Duration time_on_workers(pid_t thread) noexcept override {
    return thread == 0 ? own_time_on_workers() : tallies::time_on_workers(thread);
  }

  void start_afresh_in_child() noexcept override {
    thread_state = {};
    tallies::forget_all_in_child();
    keeper::forget_in_child();
  }
};

// NOLINTNEXTLINE(cppcoreguidelines-avoid-non-const-global-variables): it has no state
constinit FiberThreadHandler fiber_thread_handler;

}  // namespace

// Never inlined, since its caller may have been on a worker.
[[gnu::noinline]] void finish_on_kernel_thread(Call& call) noexcept {
  const std::atomic<bool>& has_signal = this_caller().deferral.is_active;
  if (has_signal && !call.is_under_way) {
    call.verdict = Verdict::interrupted;
    return;
  }
  switch (call.number()) {
    case SYS_exit:
      end_thread();
      break;
    case SYS_exit_group:
      reports::at_exit();
      break;
    case SYS_tgkill:
    case SYS_rt_tgsigqueueinfo:
    case SYS_setpriority:
      summon(call.argument<pid_t>(1));
      break;
    case SYS_tkill:
    case SYS_sched_setaffinity:
    case SYS_sched_setscheduler:
    case SYS_sched_setattr:
      summon(call.argument<pid_t>(0));
      break;
    case SYS_getrusage:
      if (call.argument<int>(0) != RUSAGE_THREAD) break;
      call.verdict = read_own_usage(call);
      return;
    default:
      if (binds_thread(call)) thread_state.is_bound = true;
      if (const char* why = objection_to(call); why != nullptr && !os::is_own_thread)
        keeper::retire(why);
  }
  call.verdict = oversee(call, has_signal);
}

extern "C" [[gnu::visibility("default")]] void hearth_threads_prepare() noexcept {
  [[maybe_unused]] static const bool is_prepared = [] {
    is_eager = std::getenv("HEARTH_EAGER") != nullptr;  // NOLINT(concurrency-mt-unsafe)
    reports::prepare();
    const std::optional<std::string> refusal =
        sanitizers::has_asan() ? "it is built with AddressSanitizer" : catch_system_calls();
    refusal ? reports::say_why_not(*refusal) : set_call_handler(fiber_thread_handler);
    return true;
  }();
  if (current_call_handler() == nullptr) return;
  tallies::note_new_thread();
  keeper::start();
}

}  // namespace hearth::detail
