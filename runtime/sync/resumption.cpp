#include <hearth/detail/resumption.hpp>
#include <hearth/task.hpp>
#include <mutex>
#include <utility>

#include "sched/lifecycle.hpp"
#include "sched/wait.hpp"

namespace hearth::detail {
namespace {

// It allocates nothing, since a failure here would lose the coroutine.
void wait_for_end_of(Fiber& task) noexcept {
  std::unique_lock lock{task.lock};
  if (task.finished) return;
  Waiter self;
  task.joiners.push_back(self);
  static_cast<void>(task.joiners.wait(Awaiting::task, self, lock, Interrupt::cancel));
}

}  // namespace

// One at a time, since each may destroy another.
void Settling::announce() noexcept {
  ready.set();
  for (std::unique_lock guard{lock}; continuations.front() != nullptr; guard.lock()) {
    Continuation* next = continuations.front();
    continuations.remove(*next);
    next->awaited = nullptr;
    guard.unlock();
    std::coroutine_handle<>::from_address(next->coroutine).resume();
  }
}

Resumption::~Resumption() {
  if (fiber_ != nullptr && !is_decided_.exchange(true)) end_task(*fiber_);
  if (Settling* future = continuation_.awaited) {
    const std::lock_guard lock{future->lock};
    future->continuations.remove(continuation_);
  }
}

// The task's lock keeps it from ending, and so keeps its runtime there.
bool Resumption::after(Fiber* task, std::coroutine_handle<> coroutine) {
  if (task == nullptr) return false;
  const std::lock_guard lock{task->lock};
  if (task->finished) return false;
  start_fiber(*task->scheduler, [task] { wait_for_end_of(*task); }, coroutine);
  return true;
}

bool Resumption::after(Settling& future, std::coroutine_handle<> coroutine) {
  if (future.ready.is_set()) return false;
  if (const Worker* worker = fiber_worker()) {
    start_fiber(
        worker->scheduler(), [&future] { static_cast<void>(future.ready.wait()); }, coroutine);
    return true;
  }
  const std::lock_guard lock{future.lock};
  if (future.ready.is_set()) return false;
  continuation_.coroutine = coroutine.address();
  continuation_.awaited = &future;
  future.continuations.push_back(continuation_);
  return true;
}

// If a shutdown ends the wait, the coroutine goes on in a cancelled fiber, and so learns of it.
void Resumption::start_fiber(Scheduler& scheduler, std::function<void()> wait,
                             std::coroutine_handle<> coroutine) {
  auto body = [this, wait_for_it = std::move(wait), coroutine] {
    wait_for_it();
    if (is_decided_.exchange(true)) return;
    detach_task(*fiber_);
    coroutine.resume();
  };
  JobSource<void, decltype(body)&> source{body};
  fiber_ = &create_fiber_with_stack(scheduler, source.recipe());
  fiber_->was_made_in_exit = fiber_->lineage.is_exiting;
  launch(*fiber_);
}

}  // namespace hearth::detail
