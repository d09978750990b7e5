#include <bit>
#include <hearth/deadline.hpp>
#include <hearth/detail/resumption.hpp>
#include <hearth/task.hpp>
#include <mutex>
#include <new>
#include <utility>

#include "os/float_mode.hpp"
#include "sched/inheritance.hpp"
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

// One at a time, since each may destroy another.
Continuation* take_continuation(Settling& future) noexcept {
  const std::lock_guard lock{future.lock};
  Continuation* next = future.continuations.front();
  if (next != nullptr) {
    future.continuations.remove(*next);
    next->awaited = nullptr;
  }
  return next;
}

void resume_coroutine(const Continuation& continuation) {
  std::coroutine_handle<>::from_address(continuation.coroutine).resume();
}

// A setter cannot fail. If there is no memory for these, its coroutines go on as they are.
Extras* try_callers_extras() noexcept try {
  return &callers_extras();
} catch (const std::bad_alloc&) {
  return nullptr;
}

// Sets aside what is the setter's while a coroutine runs on its stack. The origins stay, since they
// tell which pools' threads that stack is holding.
class OwnContext {
 public:
  OwnContext(Continuation& resumed, Extras& setter)
      : setter_{setter}, inheritance_{{std::move(resumed.values), copy_inheritance().origins}} {
    std::bit_cast<os::FloatMode>(resumed.float_mode).apply();
    setter_.swap_locals(setters_locals_);
    current_context().cut_short_at = resumed.cut_short_at;
  }
  OwnContext(const OwnContext&) = delete;
  OwnContext& operator=(const OwnContext&) = delete;
  ~OwnContext() {
    setter_.clear_locals();
    setter_.swap_locals(setters_locals_);
    setters_mode_.apply();
    current_context().cut_short_at = setters_cut_;
  }

 private:
  Extras& setter_;
  Shield shield_;
  InheritanceGuard inheritance_;
  Extras setters_locals_;
  os::FloatMode setters_mode_;
  std::uint64_t setters_cut_ = current_context().cut_short_at;
};

}  // namespace

// Runs the continuations of the futures that one fiber or thread settles. Each may settle another,
// so they nest only for a little of the stack, and past that wait here for their turn.
class Trampoline {
 public:
  explicit Trampoline(Extras& setter) noexcept : setter_{setter} { setter_.trampoline = this; }
  Trampoline(const Trampoline&) = delete;
  Trampoline& operator=(const Trampoline&) = delete;
  ~Trampoline() { setter_.trampoline = nullptr; }

  void run_outermost(Settling& future) noexcept {
    outermost_frame_ = reinterpret_cast<std::uintptr_t>(__builtin_frame_address(0));
    run(future);
    while (const std::shared_ptr<Settling> due = std::move(first_due_)) {
      first_due_ = std::move(due->next_due);
      run(*due);
    }
  }

  void run_or_defer(std::shared_ptr<Settling> future) noexcept {
    constexpr std::size_t nesting_bytes = 4096;
    const auto frame = reinterpret_cast<std::uintptr_t>(__builtin_frame_address(0));
    if (outermost_frame_ - frame < nesting_bytes) return run(*future);
    std::shared_ptr<Settling>& end = first_due_ ? last_due_->next_due : first_due_;
    last_due_ = future.get();
    end = std::move(future);
  }

 private:
  void run(Settling& future) noexcept {
    while (Continuation* next = take_continuation(future)) {
      const OwnContext context{*next, setter_};
      resume_coroutine(*next);
    }
  }

  Extras& setter_;
  std::uintptr_t outermost_frame_ = 0;
  std::shared_ptr<Settling> first_due_;
  Settling* last_due_ = nullptr;
};

void announce(std::shared_ptr<Settling> future) noexcept {
  future->ready.set();
  if (const std::lock_guard lock{future->lock}; future->continuations.empty()) return;
  Extras* setter = try_callers_extras();
  if (setter == nullptr) {
    while (const Continuation* next = take_continuation(*future)) resume_coroutine(*next);
  } else if (setter->trampoline != nullptr) {
    setter->trampoline->run_or_defer(std::move(future));
  } else {
    Trampoline{*setter}.run_outermost(*future);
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
  const CallsInPlace in_place;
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
  continuation_.values = copy_inheritance().values;
  continuation_.float_mode = std::bit_cast<decltype(Continuation::float_mode)>(os::FloatMode{});
  continuation_.cut_short_at = current_context().cut_short_at;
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
  fiber_->share_cut(current_context().cut_short_at);
  launch(*fiber_);
}

}  // namespace hearth::detail
