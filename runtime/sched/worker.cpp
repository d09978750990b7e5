#include "sched/worker.hpp"

#include <utility>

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
    : scheduler_{scheduler},
      station_{scheduler.station(id)},
      seat_{scheduler.topology().seat(id)},
      id_{id},
      clock_{scheduler.config().clock},
      blocks_{scheduler.block_depot()},
      stacks_{scheduler.stack_pool(id)} {
  hearth_current_worker = this;
  adopt_policy();
  station_.worker = this;
}

Worker::~Worker() { hearth_current_worker = nullptr; }

// --- Choosing ---

inline Fiber* Worker::pick() noexcept {
  if (!station_.inbox.empty()) drain_inbox();
  if (mixed_priorities_ || handoffs_overdue_) [[unlikely]] {
    return pick_with_care();
  }
  if (Fiber* next = station_.next.take()) return next;
  queue_served_at_ = clock_.now();
  return station_.queue(Priority::normal).pop();
}

// A handoff goes to the back of the queue when its chain is over budget or outranked.
Fiber* Worker::pick_with_care() noexcept {
  const bool overdue = std::exchange(handoffs_overdue_, false);
  if (Fiber* next = station_.next.take()) {
    if (!overdue && !policy::waits_above(station_.queued_by_priority(), next->priority))
      return next;
    enqueue(*next, policy::patience_of(policy_, next->record));
  }
  queue_served_at_ = clock_.now();
  // A size can be too large while a theft is under way, but is zero only for an empty queue.
  policy::Waiting waiting = station_.queued_by_priority();
  mixed_priorities_ =
      waiting[policy::rank(Priority::high)] + waiting[policy::rank(Priority::background)] != 0;
  while (waiting != policy::Waiting{}) {
    const Priority priority = priorities_.pick(waiting);
    if (Fiber* fiber = station_.queue(priority).pop()) return fiber;
    waiting[policy::rank(priority)] = 0;
  }
  return nullptr;
}

Fiber* Worker::pick_when_idle() noexcept {
  return holds_queue_back() ? station_.next.take() : pick();
}

// Before the worker goes idle, it makes sure that nothing has just fallen due.
inline Fiber* Worker::choose_next() noexcept {
  if (Fiber* next = pick()) [[likely]] {
    return next;
  }
  if (clock_.has_untimed_runs()) tick(nullptr, false);
  if (collect(Poller::Effort::thorough)) clock_.restart();
  return pick();
}

// --- One run ---

[[gnu::always_inline]] inline void Worker::begin_run(Fiber& fiber) noexcept {
  running_ = &fiber;
  vacant_ = has_woken_ = false;
  const bool brief = fiber.record.is_brief();
  if (!brief && clock_.has_untimed_runs()) tick(nullptr, false);
  if (!clock_.has_untimed_runs()) {
    station_.run_should_end.set(clock_.now() + fiber.record.run());
    if (fiber.was_woken) station_.counters.add_delay(clock_.now() - fiber.due);
  }
  // A brief fiber will most likely have blocked before this many calls.
  check_stride_ = brief ? 4 : 1;
  calls_until_check_.set(check_stride_);
  came_from_ = std::exchange(fiber.record.last, id_);
  if (std::exchange(fiber.was_woken, false) && came_from_ != id_) count_move(fiber);
  if (book_.is_open()) admit(fiber);
}

// `fiber` is null if it has ended.
inline void Worker::end_run(Fiber* fiber) noexcept {
  if ((fiber != nullptr && !fiber->record.is_brief()) || !clock_.skip()) tick(fiber, true);
  if (fiber != nullptr) fiber->stopped_at = clock_.now();
}

// --- Switching ---

inline bool Worker::attach_stack(Fiber& fiber) noexcept {
  try {
    fiber.stack = &stacks_.acquire(fiber.stack_class);
  } catch (...) {
    scheduler_.note_stack_shortage();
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
  switch (departure.kind) {
    case Departure::Kind::home:
      worker.home_ = transfer.fctx;
      break;
    case Departure::Kind::park:
    case Departure::Kind::interruptible_park:
      departure.fiber->saved = transfer.fctx;
      if (!departure.fiber->word.park(departure.ticket, departure.kind != Departure::Kind::park)) {
        worker.place(*departure.fiber, worker.clock_.now(), std::nullopt);
      }
      break;
    case Departure::Kind::wakeup:
      departure.fiber->saved = transfer.fctx;
      worker.place(*departure.fiber, worker.clock_.now(), std::nullopt);
      break;
    case Departure::Kind::yield:
      departure.fiber->saved = transfer.fctx;
      departure.fiber->due = worker.clock_.now();
      worker.enqueue(*departure.fiber,
                     policy::patience_of(worker.policy_, departure.fiber->record));
      break;
    case Departure::Kind::exit:
      Switcher::retire(*departure.stack);
      worker.stacks_.release(*departure.stack);
      break;
  }
}

// Switches to `next`, or to the thread's own stack if there is none.
[[gnu::always_inline]] inline void Worker::leave_for(Fiber* next) noexcept {
  SavedContext target = home_;
  const Stack* stack = &switcher_.home();
  if (next != nullptr && (next->stack != nullptr || attach_stack(*next))) [[likely]] {
    begin_run(*next);
    target = next->saved;
    stack = next->stack;
  } else {
    running_ = nullptr;
    vacant_ = true;
  }
  arrive(switcher_.jump(target, *stack, *this, departure_.kind == Departure::Kind::exit));
}

void Worker::park(Ticket ticket, bool interruptible) noexcept {
  refuse_if_forked();
  Fiber& fiber = *running_;
  vacant_ = true;
  end_run(&fiber);
  Fiber* next = choose_next();
  if (next == nullptr) reserve_for(fiber);
  departure_.kind = interruptible ? Departure::Kind::interruptible_park : Departure::Kind::park;
  departure_.ticket = ticket;
  departure_.fiber = &fiber;
  leave_for(next);
}

void Worker::yield() noexcept {
  refuse_if_forked();
  Fiber& fiber = *running_;
  end_run(&fiber);
  Fiber* next = pick();
  if (next == nullptr) {
    fiber.due = clock_.now();
    begin_run(fiber);
    return;
  }
  departure_.kind = Departure::Kind::yield;
  departure_.fiber = &fiber;
  leave_for(next);
}

// Returns only if the next fiber is a new one that can take this stack over, with no switch at all.
void Worker::exit(Stack& stack) noexcept {
  refuse_if_forked();
  exiting_ = false;
  expected_return_ = {};
  end_run(nullptr);
  Fiber* next = choose_next();
  if (next != nullptr && next->stack == nullptr && next->stack_class == stack.size &&
      stack.pool == &stacks_.pool()) {
    next->stack = &stack;
    begin_run(*next);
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
    Fiber& fiber = *worker->running_;
    Stack& stack = *fiber.stack;
    worker = &live(*worker, fiber);
    worker->exit(stack);
  }
}

// --- A join as a call ---

bool Worker::take_for_call(Fiber& child) noexcept {
  if (!station_.inbox.empty()) drain_inbox();
  // A shielded joiner does not pass on the cancellation by which shutdown would reach its callee.
  if (!can_call_on_stack || !policy_.handoff || mixed_priorities_ || running_->shielded ||
      running_->priority != Priority::normal || !station_.next.empty()) {
    return false;
  }
  RunQueue<Fiber>& queue = station_.queue(Priority::normal);
  const std::uint32_t position = child.spawn_position.load(std::memory_order_relaxed);
  const bool is_its_turn = queue.is_front(position);
  if ((handoffs_overdue_ && !is_its_turn) || !queue.take_at(position, &child)) return false;
  if (is_its_turn) {
    handoffs_overdue_ = false;
    queue_served_at_ = clock_.now();
  }
  // A pinned fiber is in a registry already, and a callee of a Task never leaves one.
  if (child.stack == nullptr && !child.pinned) child.stack = stacks_.try_acquire(child.stack_class);
  if (child.stack != nullptr && child.saved == nullptr) [[likely]] {
    child.caller = running_;
    return true;
  }
  run_next(child, {});  // it has run before, is pinned, or has to be told that there is no stack
  return false;
}

void* Worker::callee_main(void* worker) noexcept {
  auto& first = *static_cast<Worker*>(worker);
  return &live_as_callee(first, *first.running_);
}

void Worker::call(Fiber& child) noexcept {
  refuse_if_forked();
  Fiber& caller = *running_;
  Stack& stack = *child.stack;
  end_run(&caller);
  caller.calling_since.store(clock_.now(), std::memory_order_relaxed);
  begin_run(child);
  Worker& worker = switcher_.call(stack, *caller.stack, *this, &callee_main);
  caller.calling_since.store(never, std::memory_order_relaxed);
  worker.stacks_.release(stack);
  worker.resume_caller(caller);
}

// Where the callee ended is a handoff's answer only if that is where it began.
inline void Worker::resume_caller(Fiber& caller) noexcept {
  refuse_if_forked();
  exiting_ = false;
  end_run(nullptr);
  if (!station_.inbox.empty()) drain_inbox();
  if (caller.record.last == id_ && station_.next.empty() && !handoffs_overdue_ &&
      !mixed_priorities_) [[likely]] {
    caller.due = clock_.now();
    return begin_run(caller);
  }
  departure_.kind = Departure::Kind::wakeup;
  departure_.fiber = &caller;
  leave_for(choose_next());
}

void Worker::run(Fiber& first) noexcept {
  clock_.restart();
  queue_served_at_ = clock_.now();
  station_.attended_at.set(clock_.now());
  for (Fiber* next = &first; next != nullptr; next = pick_when_idle()) {
    if (next->stack != nullptr || attach_stack(*next)) {
      departure_.kind = Departure::Kind::home;
      leave_for(next);
    }
    if (stackless_ != nullptr) {
      end_unstarted(*std::exchange(stackless_, nullptr));
      exiting_ = false;
    }
  }
}

}  // namespace hearth::detail
