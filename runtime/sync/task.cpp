#include <hearth/runtime.hpp>
#include <hearth/task.hpp>
#include <mutex>
#include <stdexcept>
#include <vector>

#include "fiber/cancel.hpp"
#include "sched/lifecycle.hpp"
#include "sched/wait.hpp"
#include "sched/worker.hpp"

namespace hearth::detail {
namespace {

void check_joinable(const Fiber* fiber, const Context& self) {
  if (fiber == nullptr || fiber->joined) [[unlikely]] {
    throw std::logic_error{
        "hearth: a join needs a joinable task; this one is empty, detached or already joined"};
  }
  if (fiber == &self) [[unlikely]] {
    throw std::logic_error{"hearth: a fiber called Task::join() on itself, and would never return"};
  }
}

// Returns false in a forked child, where the fiber will never finish.
[[gnu::noinline]] bool wait_until_finished(Fiber& fiber, Interrupt interrupt) noexcept {
  for (;;) {
    std::unique_lock lock{fiber.lock};
    if (fiber.finished) {
      lock.unlock();
      give_way();
      return true;
    }
    if (fiber.scheduler->is_in_forked_child()) return false;
    Waiter self;
    fiber.joiners.push_back(self);
    if (Worker* worker = fiber_worker(); worker != nullptr && worker->core.policy().handoff) {
      worker->core.list.promote(fiber, *worker->running());
    }
    if (fiber.joiners.wait(Awaiting::task, self, lock, interrupt) == no_error) return true;
    cancel(fiber, caller_is_failing());
    interrupt = Interrupt::none;
  }
}

// Returns whether it ran the task to its end.
inline bool run_as_call(Worker& worker, Fiber& task) noexcept {
  if (!worker.take_for_call(task)) return false;
  Fiber& self = *worker.running();
  const auto set_callee = [&self](Fiber* callee) {
    const std::lock_guard lock{self.lock};
    self.callee = callee;
  };
  set_callee(&task);
  if (self.is_cancelled()) cancel(task, caller_is_failing());
  worker.call(task);
  set_callee(nullptr);
  task.finished = true;
  return true;
}

}  // namespace

Fiber* spawn_task(Scheduler* scheduler, const SpawnOptions* options, const JobRecipe& recipe) {
  Worker* worker = scheduler != nullptr ? Worker::current() : &require_fiber("hearth::spawn()");
  Fiber& fiber = create_fiber(scheduler != nullptr ? *scheduler : worker->scheduler(), worker,
                              options, recipe);
  fiber.was_made_in_exit = fiber.lineage.is_exiting;
  launch(fiber);
  return &fiber;
}

Fiber& prepare_task(Runtime& runtime, const JobRecipe& recipe) {
  return create_fiber(*runtime.scheduler_, Worker::current(), nullptr, recipe);
}

void launch_detached(Fiber& fiber) noexcept {
  fiber.detached = true;
  launch(fiber);
}

bool is_joinable(const Fiber& fiber) noexcept { return !fiber.joined; }

Job& join_task(Fiber* fiber) {
  const EndsElsewhere if_checked;
  Worker* worker = fiber_worker();
  Context& self = worker != nullptr ? *worker->running() : current_context();
  check_joinable(fiber, self);
  if (worker == nullptr || !run_as_call(*worker, *fiber)) {
    if (self.is_cancelled()) cancel(*fiber, caller_is_failing());
    if (!wait_until_finished(*fiber, Interrupt::cancel)) throw_forked();
  }
  fiber->joined = true;
  self.share_cut(fiber->cut_short_at);
  if (fiber->failure.exception) std::rethrow_exception(std::exchange(fiber->failure, {}).exception);
  return *fiber->job;
}

void undo_join(Fiber& fiber) noexcept { fiber.joined = false; }

Result<std::size_t> wait_for_any(std::span<Fiber* const> fibers, Instant until) {
  if (fibers.empty()) throw std::logic_error{"hearth: first_of() needs at least one task"};
  for (const Fiber* fiber : fibers) check_joinable(fiber, current_context());
  const GiveWayAfter fairness;
  if (const std::errc error = interruption(); error != no_error) return error;

  std::vector<Waiter> waiters(fibers.size());
  for (std::size_t i = 0; i < fibers.size(); ++i) {
    Wakeup already_finished;  // earlier tasks know of this wait, so it has to be ended properly
    const std::lock_guard lock{fibers[i]->lock};
    if (fibers[i]->finished) {
      already_finished.claim(waiters[i]);
      break;
    }
    fibers[i]->joiners.push_back(waiters[i]);
  }
  Result<std::size_t> first =
      block(Awaiting::task, waiters.front(), Interrupt::cancel_or_deadline, until);
  for (std::size_t i = 0; i < fibers.size(); ++i) {
    const std::lock_guard lock{fibers[i]->lock};
    fibers[i]->joiners.withdraw(waiters[i]);
    if (waiters[i].notified) first = i;
  }
  return first;
}

Result<std::size_t> race(std::span<Fiber* const> fibers) {
  return wait_for_any(fibers, never).transform([&](std::size_t winner) {
    for (Fiber* fiber : fibers) {
      if (fiber == fibers[winner]) continue;
      excuse_task(*fiber);
      cancel(*fiber);
    }
    return winner;
  });
}

void excuse_task(Fiber& fiber) noexcept { fiber.is_excused = true; }

void cancel_task(Fiber& fiber) noexcept { cancel(fiber); }

Fiber& calling_fiber(const char* call) { return *require_fiber(call).running(); }

void on_cancellation(Fiber& fiber, std::function<void()> listener) {
  // std::stop_source tells its callers apart by their thread.
  Listeners due{[call = std::move(listener)] {
    Context& self = current_context();
    const bool outer = std::exchange(self.is_in_listener, true);
    call();
    self.is_in_listener = outer;
  }};
  Extras& extras = extras_of(fiber);
  {
    const std::lock_guard lock{fiber.lock};
    if (!fiber.word.is_cancelled())
      extras.listeners.splice_after(extras.listeners.before_begin(), due);
  }
  tell(due);
}

void detach_task(Fiber& fiber) noexcept {
  {
    const std::lock_guard lock{fiber.lock};
    fiber.detached = true;
    if (!fiber.finished) return;
  }
  destroy_fiber(fiber);
}

void end_task(Fiber& fiber) noexcept {
  if (!fiber.joined) {
    if (is_overtaken_by_exit(fiber.was_made_in_exit)) return;
    cancel(fiber, caller_is_failing());
    // A fiber can come to own its own Task, and cannot wait for itself.
    if (&fiber == &current_context()) return detach_task(fiber);
    if (!wait_until_finished(fiber, Interrupt::none)) return;
    current_context().share_cut(fiber.cut_short_at);
  }
  destroy_fiber(fiber);
}

}  // namespace hearth::detail
