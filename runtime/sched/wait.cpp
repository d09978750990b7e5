#include "sched/wait.hpp"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <memory>
#include <stdexcept>
#include <string>

#include "fiber/cancel.hpp"
#include "os/futex.hpp"
#include "os/own_thread.hpp"
#include "os/retry.hpp"
#include "sched/inheritance.hpp"
#include "sched/worker.hpp"

namespace hearth::detail {
namespace {

struct ThreadContext : Context {
  os::FutexWord resumed{0};
  ThreadObserver* observer = nullptr;
};

// Never inlined, for the reason given at Worker::current().
[[gnu::noinline]] ThreadContext& this_thread() noexcept {
  constinit thread_local ThreadContext context;
  asm volatile("");
  return context;
}

// Returns whether the time ran out first. It sleeps through libc, so that a thread that runs as a
// fiber leaves its worker free.
bool park_thread(ThreadContext& self, Ticket ticket, bool interruptible, Instant until) noexcept {
  self.resumed.store(0, std::memory_order_relaxed);
  if (!self.word.park(ticket, interruptible)) return false;
  while (self.resumed.load(std::memory_order_acquire) == 0) {  // pairs with resume()
    if (until != never && os::now() >= until) {
      if (self.word.claim(ticket) != WaitWord::Claim::lost) return true;
      until = never;  // a notifier won, and is about to resume this thread
    }
    ::syscall(SYS_futex, &self.resumed, os::futex_wait_private, 0, os::Timeout::until(until).get());
  }
  return false;
}

[[gnu::noinline]] bool block_thread(ThreadContext& self, Ticket ticket, bool interruptible,
                                    Instant until) noexcept {
  if (self.observer != nullptr) self.observer->begin_wait();
  const bool expired = park_thread(self, ticket, interruptible, until);
  if (self.observer != nullptr) self.observer->end_wait(expired);
  return expired;
}

[[gnu::noinline]] void resume_thread(os::FutexWord& resumed) noexcept {
  resumed.store(1, std::memory_order_release);
  ::syscall(SYS_futex, &resumed, os::futex_wake_private, 1);
}

[[gnu::noinline]] bool block_fiber_until(Worker& worker, Ticket ticket, bool interruptible,
                                         Instant until) noexcept {
  const WorkersIdentity own{&worker};
  core::Timer timer = worker.core.timer_for(ticket, until);
  auto& timers = worker.core.remote.timers;
  timers.add(timer);
  worker.park(ticket, interruptible);
  if (!timer.fired) timers.remove(timer);
  return timer.fired;
}

[[gnu::noinline]] std::errc look_for_interruption() noexcept {
  Context& self = current_context();
  if (self.is_cancelled()) return note_cut_short(self, std::errc::operation_canceled);
  if (self.deadline != never && current_time() >= self.deadline)
    return note_cut_short(self, std::errc::timed_out);
  return no_error;
}

// Fails unless the waiter is simply tied.
bool swap_tie(Waiter& waiter, Waiter::Tie next) noexcept {
  Waiter::Tie tied = Waiter::Tie::tied;
  return std::atomic_ref{waiter.tie}.compare_exchange_strong(tied, next, std::memory_order_acq_rel);
}

}  // namespace

void throw_not_a_fiber(const char* call) {
  throw std::logic_error{std::string{"hearth: "} + call +
                         " was called on a plain thread; it needs a fiber, which "
                         "Runtime::run() or Runtime::spawn() starts"};
}

Context& current_context() noexcept {
  if (const Worker* worker = fiber_worker()) [[likely]] {
    return *worker->running();
  }
  return this_thread();
}

void observe_this_thread(ThreadObserver* observer) noexcept { this_thread().observer = observer; }

// exit() begins by destroying its thread's locals. At a thread's own end, nobody reads the flag.
void become_own_thread() noexcept {
  os::is_own_thread = true;
  const auto note = [](Context* /*thread*/) { current_context().lineage.is_exiting = true; };
  thread_local const std::unique_ptr<Context, decltype(note)> watch{&this_thread(), note};
}

Instant current_time() noexcept {
  Worker* worker = fiber_worker();
  return worker != nullptr ? worker->core.clock.read() : os::now();
}

std::errc interruption() noexcept {
  const Worker* worker = Worker::current();
  const Context* self = worker != nullptr ? worker->running() : nullptr;
  const bool is_free = self != nullptr && !self->word.is_cancelled() && self->deadline == never;
  return is_free ? no_error : look_for_interruption();
}

std::errc note_cut_short(Context& self, std::errc why) noexcept {
  self.cut_short_at = last_unique_number();
  return why;
}

std::uint64_t next_stamp() noexcept { return unique_number(); }

bool was_cut_short_since(std::uint64_t stamp) noexcept {
  return current_context().cut_short_at >= stamp;
}

RoutineTimeouts::RoutineTimeouts() noexcept : before_{current_context().cut_short_at} {}

RoutineTimeouts::~RoutineTimeouts() {
  Context& self = current_context();
  if (self.cut_short_at != before_ && interruption() == no_error) self.cut_short_at = before_;
}

// A fiber's captures are destroyed after its exception has been caught, but because of it.
bool caller_is_failing() noexcept {
  if (std::uncaught_exceptions() > 0) return true;
  const Worker* worker = fiber_worker();
  return worker != nullptr &&
         (worker->running()->failure.exception != nullptr || worker->running()->follows_failure);
}

void give_way() noexcept {
  if (Worker* worker = fiber_worker()) worker->give_way();
}

void Waiter::arm() noexcept {
  context = &current_context();
  ticket = context->word.ticket();
  notified = false;
  tie = Tie::tied;
}

std::errc block(Awaiting what, Waiter& waiter, Interrupt interrupt, Instant until) noexcept {
  const EndsElsewhere if_checked;
  Context& self = *waiter.context;
  self.awaiting = what;
  if (self.is_observed) static_cast<Fiber&>(self).extras->observer->before_wait(waiter.ticket);
  const bool ends_at_deadline = interrupt == Interrupt::cancel_or_deadline && self.deadline < until;
  if (ends_at_deadline) until = self.deadline;
  const bool interruptible = interrupt != Interrupt::none && !self.shielded;
  bool expired = false;
  if (!self.is_fiber) {
    expired = block_thread(static_cast<ThreadContext&>(self), waiter.ticket, interruptible, until);
  } else if (until != never) {
    expired = block_fiber_until(*Worker::current(), waiter.ticket, interruptible, until);
  } else {
    Worker::current()->park(waiter.ticket, interruptible);
  }
  if (waiter.notified) return no_error;
  if (!expired) return note_cut_short(self, std::errc::operation_canceled);
  const bool was_pause = !ends_at_deadline && (what == Awaiting::time || what == Awaiting::close);
  return was_pause ? std::errc::timed_out : note_cut_short(self, std::errc::timed_out);
}

std::errc WaitQueue::wait(Awaiting what, Waiter& waiter, std::unique_lock<SpinLock>& lock,
                          Interrupt interrupt, Instant until) noexcept {
  lock.unlock();
  const std::errc error = block(what, waiter, interrupt, until);
  if (error != no_error) leave(this, lock.mutex(), waiter);
  return error;
}

// The lock's holder may be waiting to cut this waiter loose, so the lock is only tried.
void WaitQueue::leave(WaitQueue* queue, SpinLock* lock, Waiter& waiter) noexcept {
  os::retry([&] {
    if (!swap_tie(waiter, Waiter::Tie::withdrawing)) return true;
    const std::unique_lock guard{*lock, std::try_to_lock};
    if (guard) {
      queue->withdraw(waiter);
    } else {
      std::atomic_ref{waiter.tie}.store(Waiter::Tie::tied, std::memory_order_release);
    }
    return guard.owns_lock();
  });
}

void cut_loose(Waiter& waiter) noexcept {
  os::retry([&] { return swap_tie(waiter, Waiter::Tie::loose); });
}

void WaitQueue::abandon(SpinLock& lock) noexcept {
  if (!os::retry([&] { return lock.try_lock(); })) return;
  const std::lock_guard guard{lock, std::adopt_lock};
  while (Waiter* waiter = waiters_.front()) {
    waiters_.remove(*waiter);
    cut_loose(*waiter);
  }
}

void resume(Context& context) noexcept {
  if (!context.is_fiber) return resume_thread(static_cast<ThreadContext&>(context).resumed);
  auto& fiber = static_cast<Fiber&>(context);
  Worker* worker = Worker::current();
  if (worker != nullptr && &worker->scheduler() == fiber.scheduler) [[likely]] {
    const auto wake = [](Worker* here, Fiber* woken) { here->core.placer().wake(*woken); };
    with_calls_in_place(wake, worker, &fiber);
  } else {
    fiber.scheduler->place_from_outside(fiber);
  }
}

}  // namespace hearth::detail
