#include "sched/worker.hpp"

#include <utility>

#include "core/idler.hpp"
#include "os/float_mode.hpp"
#include "sched/lifecycle.hpp"

namespace hearth::detail {

extern "C" {
// NOLINTNEXTLINE(cppcoreguidelines-avoid-non-const-global-variables,misc-use-internal-linkage): the
// one singleton
[[gnu::used, gnu::visibility("default"),
  gnu::tls_model("initial-exec")]] constinit thread_local Worker* hearth_current_worker = nullptr;
}

#ifndef __x86_64__
[[gnu::noinline]] Worker* Worker::current() noexcept {
  asm volatile("");  // a side effect, so that two calls cannot be merged
  return hearth_current_worker;
}
#endif

Worker::Worker(Scheduler& scheduler, WorkerId id) noexcept
    : core{LiveHost{scheduler, id}, scheduler.shared, id},
      blocks{scheduler.block_pool()},
      stacks_{scheduler.stack_pool(id), scheduler.resources(id).stacks} {
  hearth_current_worker = this;
  // A check for leaks, as when a fiber calls exit(), would see only that fiber's stack.
  if (sanitizers::has_asan()) __lsan_register_root_region(this, sizeof *this);
  const VirtualClock* virtual_clock = scheduler.config().virtual_clock.get();
  if (virtual_clock != nullptr) core.list.shuffle(virtual_clock->seed());
}

Worker::~Worker() {
  if (sanitizers::has_asan()) __lsan_unregister_root_region(this, sizeof *this);
  hearth_current_worker = nullptr;
}

Worker** Worker::pointer_of_this_thread() noexcept { return &hearth_current_worker; }

// The sanitizer's check of a virtual call would itself make system calls.
__attribute__((no_sanitize("vptr"))) CallsInPlace::CallsInPlace() noexcept {
  const Worker* worker = Worker::current();
  worn_ = worker != nullptr ? worker->identity : nullptr;
  if (worn_ != nullptr) worn_->begin_calls_in_place();
}

void CallsInPlace::end() noexcept { worn_->end_calls_in_place(); }

// --- Switching ---

// Takes a step that may switch, for a fiber that wears another thread's identity.
template <class... Arguments>
[[gnu::cold, gnu::noinline]] void Worker::as_itself(void (Worker::*step)(Arguments...) noexcept,
                                                    Arguments... arguments) noexcept {
  const WorkersIdentity own{this};
  (this->*step)(arguments...);
}

inline bool Worker::attach_stack(Fiber& fiber) noexcept {
  try {
    if (fiber.stack == nullptr) give_stack(fiber);
  } catch (...) {
    scheduler().note_stack_shortage();
    record_failure(fiber);
    stackless_ = &fiber;
    return false;
  }
  fiber.saved = Switcher::prepare(*fiber.stack, &fiber_entry);
  return true;
}

// Completes the departure of whatever switched here.
[[gnu::always_inline]] inline void Worker::arrive(Transfer transfer) noexcept {
  Worker& worker = *static_cast<Worker*>(transfer.data);
  const Departure& departure = worker.departure_;
  using Kind = Departure::Kind;
  if (departure.kind == Kind::idle) {
    worker.idle_context_ = transfer.fctx;
  } else if (departure.kind == Kind::exit) {
    Switcher::retire(*departure.stack);
    worker.stacks_.release(*departure.stack);
  } else {
    Fiber& fiber = *departure.fiber;
    fiber.saved = transfer.fctx;
    if (departure.kind == Kind::yield) return worker.core.requeue(fiber);
    if (departure.kind == Kind::park &&
        fiber.word.park(departure.ticket, departure.is_interruptible))
      return;
    if (departure.kind == Kind::move)
      return worker.core.end_move(fiber, departure.to, departure.patience);
    worker.core.placer().place(fiber, worker.core.now(), fiber.serves_event);
  }
}

// Switches to `next`, or to the thread's own stack if there is none.
[[gnu::always_inline]] inline void Worker::leave_for(Fiber* next) noexcept {
  SavedContext target = idle_context_;
  const Stack* stack = &switcher.thread_stack();
  if (next != nullptr && (next->saved != nullptr || attach_stack(*next))) [[likely]] {
    core.begin_run(*next);
    target = next->saved;
    stack = next->stack;
  } else {
    core.vacate();
  }
  arrive(switcher.jump(target, *stack, *this, departure_.kind == Departure::Kind::exit));
}

void Worker::park(Ticket ticket, bool interruptible) noexcept {
  refuse_if_forked();
  Fiber& fiber = *running();
  if (identity != nullptr) return as_itself(&Worker::park, ticket, interruptible);
  Fiber* next = core.block();
  departure_.kind = Departure::Kind::park;
  departure_.is_interruptible = interruptible;
  departure_.ticket = ticket;
  departure_.fiber = &fiber;
  leave_for(next);
}

void Worker::yield() noexcept {
  refuse_if_forked();
  Fiber& fiber = *running();
  if (identity != nullptr) return as_itself(&Worker::yield);
  Fiber* next = core.yield();
  if (next == &fiber) return core.begin_run(fiber);
  departure_.kind = Departure::Kind::yield;
  departure_.fiber = &fiber;
  leave_for(next);
}

[[gnu::noinline]] void Worker::consider_giving_way() noexcept {
  refuse_if_forked();
  if (identity != nullptr) return as_itself(&Worker::consider_giving_way);
  const EndsElsewhere if_checked;
  if (core.should_give_way() && !running()->is_in_listener) yield();
}

[[gnu::noinline]] void Worker::leave_to_be_placed(Fiber& fiber) noexcept {
  Fiber* next = core.choose_next();
  departure_.kind = Departure::Kind::wakeup;
  departure_.fiber = &fiber;
  leave_for(next);
}

void Worker::consider_following(unsigned cpu) noexcept {
  refuse_if_forked();
  const WorkerId arrival = scheduler().worker_on(cpu);
  const WorkerId to = arrival != no_worker ? core.follow_packets(arrival) : no_worker;
  if (to != no_worker) move_to(to, tuning::tick);
}

void Worker::move_to(WorkerId to, Duration patience) noexcept {
  Fiber& fiber = *running();
  if (identity != nullptr) return as_itself(&Worker::move_to, to, patience);
  Fiber* next = core.begin_move();
  departure_ = {.kind = Departure::Kind::move,
                .to = to,
                .patience = policy::to_span(patience),
                .fiber = &fiber};
  leave_for(next);
}

void Worker::move_and_pin(WorkerId to) noexcept {
  refuse_if_forked();
  if (identity != nullptr) return as_itself(&Worker::move_and_pin, to);
  Fiber& fiber = core.pause();
  fiber.pinned = true;
  fiber.record.last = to;
  leave_to_be_placed(fiber);
}

// Returns only if the next fiber is a new one that can take this stack over, with no switch at all.
void Worker::exit(Stack& stack) noexcept {
  refuse_if_forked();
  core.end_exit();
  Fiber* next = core.choose_next();
  if (next != nullptr && next->stack == nullptr && next->stack_class == stack.size &&
      stack.pool == &stacks_.pool()) {
    next->stack = &stack;
    core.begin_run(*next);
    return;
  }
  departure_.kind = Departure::Kind::exit;
  departure_.stack = &stack;
  leave_for(next);
}

// The outermost frame of every fiber, at which an unwinder stops instead of reading on into Boost's
// trampoline. It is apart from any code that catches exceptions.
void Worker::fiber_entry(Transfer transfer) noexcept {
#ifdef __x86_64__
  // Valgrind reads on all the same, until the frame pointer and the top of the stack are null.
  asm volatile(R"(
    .cfi_undefined rip
    xorl %%ebp, %%ebp
    andq $-16, %%rsp
    pushq %%rbp
    pushq %%rbp
    .cfi_def_cfa rsp, 16
    call *%0
  )" ::"a"(&fiber_main),
               "D"(transfer.fctx), "S"(transfer.data)
               : "memory");
  __builtin_unreachable();
#else
#ifdef __aarch64__
  asm volatile(".cfi_undefined x30");
#endif
  fiber_main(transfer);
#endif
}

[[gnu::noinline]] void Worker::fiber_main(Transfer transfer) noexcept {
  Switcher::arrive();
  arrive(transfer);
  for (auto* worker = static_cast<Worker*>(transfer.data);;) {
    Fiber& fiber = *worker->running();
    Stack& stack = *fiber.stack;
    stack.first_frame = __builtin_dwarf_cfa();
    fiber.first_mode.apply();
    worker = &live(*worker, fiber);
    worker->exit(stack);
  }
}

// --- A join as a call ---

bool Worker::take_for_call(Fiber& child) noexcept {
  if (identity != nullptr) return false;  // which the callee would share
  core.take_inbox();
  // A shielded joiner does not pass on the cancellation by which shutdown would reach its callee,
  // and an observer would not hear of the callee's waits.
  if (!can_call_on_stack || !core.policy().handoff || running()->shielded ||
      running()->is_observed || running()->priority != Priority::normal || !core.list.take(child)) {
    return false;
  }
  // A pinned fiber is in a registry already, and a callee of a Task never leaves one.
  if (child.stack == nullptr && !child.pinned) child.stack = stacks_.try_acquire(child.stack_class);
  if (child.stack != nullptr && child.saved == nullptr) [[likely]] {
    child.caller = running();
    child.serves_event = running()->serves_event;
    return true;
  }
  // It has run before, or has to be told that there is no stack.
  core.list.push_next(child, Duration::zero());
  return false;
}

void* Worker::callee_main(void* worker) noexcept {
  auto& first = *static_cast<Worker*>(worker);
  return &live_as_callee(first, *first.running());
}

// Never inlined, so that little of the stack lies below its frame.
[[gnu::noinline]] void Worker::call(Fiber& child) noexcept {
  refuse_if_forked();
  Fiber& caller = core.pause();
  Stack& stack = *child.stack;
  caller.stack->calling_frame = static_cast<const std::byte*>(__builtin_frame_address(0));
  caller.calling_since.store(core.now(), std::memory_order_relaxed);
  core.begin_run(child);
  const os::FloatMode callers_mode;
  child.first_mode.apply();
  Worker& worker = switcher.call(stack, *caller.stack, *this, &callee_main);
  callers_mode.apply();
  caller.calling_since.store(never, std::memory_order_relaxed);
  worker.stacks_.release(stack);
  worker.resume_caller(caller);
}

// Where the callee ended is a handoff's answer only if that is where it began.
inline void Worker::resume_caller(Fiber& caller) noexcept {
  refuse_if_forked();
  core.end_exit();
  core.take_inbox();
  if (caller.record.last != core.id || !core.list.admits_handoff()) [[unlikely]] {
    return leave_to_be_placed(caller);
  }
  caller.due = core.now();
  core.begin_run(caller);
}

void Worker::run() noexcept {
  core::Idler idler{core};
  while (Fiber* next = idler.wait_for_work()) {
    for (; next != nullptr; next = core.pick_when_idle()) {
      if (next->saved != nullptr || attach_stack(*next)) {
        departure_.kind = Departure::Kind::idle;
        leave_for(next);
      }
      if (stackless_ != nullptr) {
        live(*this, *std::exchange(stackless_, nullptr));
        core.vacate();
      }
    }
    if (is_spare()) {  // there may be hundreds, and no cache is ever trimmed
      blocks.give_all_back();
      stacks_.give_all_back();
    }
  }
}

}  // namespace hearth::detail
