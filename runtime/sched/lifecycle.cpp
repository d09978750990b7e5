#include "sched/lifecycle.hpp"

#include <algorithm>
#include <bit>
#include <mutex>
#include <new>
#include <stdexcept>
#include <string>
#include <system_error>

#include "fiber/cancel.hpp"
#include "sched/inheritance.hpp"
#include "sched/visit.hpp"
#include "sched/wait.hpp"
#include "sched/worker.hpp"

namespace hearth::detail {
namespace {

static_assert(sizeof(Fiber) + 80 <= block_bytes, "a pooled block must hold a typical job");

void free_block(Fiber& fiber) noexcept {
  const unsigned alignment_log2 = fiber.block_alignment_log2;
  fiber.~Fiber();  // which may wait, and so come back on another worker
  if (alignment_log2 != 0) {
    ::operator delete(&fiber, std::align_val_t{std::size_t{1} << alignment_log2});
  } else if (Worker* worker = Worker::current()) {
    worker->blocks.release(&fiber);
  } else {
    retire_block(&fiber);
  }
}

inline Fiber& allocate_fiber(Worker* worker, std::size_t bytes, std::size_t alignment) {
  constexpr std::size_t usual = __STDCPP_DEFAULT_NEW_ALIGNMENT__;
  if (worker != nullptr && bytes <= block_bytes && alignment <= usual) [[likely]] {
    return *::new (worker->blocks.acquire()) Fiber;
  }
  alignment = std::max(alignment, usual);
  Fiber& fiber = *::new (::operator new(bytes, std::align_val_t{alignment})) Fiber;
  fiber.block_alignment_log2 = static_cast<std::uint8_t>(std::countr_zero(alignment));
  return fiber;
}

// Beyond 255 kinds, some share a number and so a record.
std::uint8_t kind_of(const JobRecipe& recipe) noexcept {
  static constinit std::atomic<unsigned> numbered{0};
  if (recipe.kind->load(std::memory_order_relaxed) == 0) [[unlikely]] {
    *recipe.kind = static_cast<std::uint8_t>(1 + (numbered++ % UINT8_MAX));
  }
  return recipe.kind->load(std::memory_order_relaxed);
}

bool are_default(const SpawnOptions& options) noexcept {
  const auto& [name, stack_size, priority, worker, group, home, deadline] = options;
  return name.empty() && !stack_size && priority == Priority::normal && !worker &&
         group == nullptr && home == nullptr && !deadline;
}

[[gnu::noinline]] void apply(const SpawnOptions& options, const Scheduler& scheduler,
                             Fiber& fiber) {
  fiber.priority = std::clamp(options.priority, Priority::background, Priority::high);
  if (options.stack_size) {
    fiber.stack_class = stack_class_for(*options.stack_size, "SpawnOptions::stack_size");
  }
  if (options.worker) {
    const unsigned workers = scheduler.topology().workers();
    if (*options.worker >= workers) {
      throw std::invalid_argument{"hearth: SpawnOptions::worker is " +
                                  std::to_string(*options.worker) + "; choose from 0 to " +
                                  std::to_string(workers - 1)};
    }
    fiber.pinned = true;
    fiber.record.last = static_cast<WorkerId>(*options.worker);
  }
  if (!options.name.empty()) {
    fiber.extras = std::make_unique<Extras>();
    fiber.extras->rename(options.name);
  }
  if (options.group != nullptr) join_group(fiber, *options.group, scheduler);
  if (options.home != nullptr) fiber.home = state_of(*options.home);
  if (options.deadline) fiber.deadline = saturate(*options.deadline);
}

Severity severity_of_returned(std::error_code error, const Fiber& fiber) noexcept {
  return fiber.word.is_cancelled() && error == std::errc::operation_canceled
             ? Severity::returned_cancellation
             : Severity::returned_error;
}

// A cancelled fiber that ends by throwing the cancellation, as `sleep_for(t).value()` does, has
// done what it was asked. Only a join sees that exception.
Severity severity_of_exception(const Fiber& fiber) noexcept {
  if (!fiber.failure.exception) return Severity::exception;  // it was another language's
  bool is_cancellation = false;
  try {
    std::rethrow_exception(fiber.failure.exception);
  } catch (const ReturnedMark& mark) {
    return severity_of_returned(mark.error, fiber);
  } catch (const std::system_error& error) {
    is_cancellation = error.code() == std::errc::operation_canceled;
  } catch (const std::exception& error) {
    is_cancellation = fiber.extras && fiber.extras->is_cancellation != nullptr &&
                      fiber.extras->is_cancellation(error);
  } catch (...) {
    return Severity::exception;
  }
  return is_cancellation && fiber.word.is_cancelled() ? Severity::thrown_cancellation
                                                      : Severity::exception;
}

[[gnu::cold, gnu::noinline]] void report_failure_of(Fiber& fiber) noexcept {
  report(std::exchange(fiber.failure, {}));
}

// Runs user code, which may wait.
inline void discard_outcome(Fiber& fiber) noexcept {
  fiber.job->~Job();
  if (fiber.failure.exception && !fiber.is_excused) report_failure_of(fiber);
}

// Scopes on the heap can outlive the fiber that made them.
void disown_scopes(Fiber& fiber) noexcept {
  const std::lock_guard lock{fiber.lock};
  while (ScopeState* scope = fiber.scopes.front()) {
    const std::lock_guard scope_lock{scope->lock};
    fiber.scopes.remove(*scope);
    scope->owner = nullptr;
  }
}

void enrol(WorkerId worker, Fiber& fiber) noexcept {
  fiber.registered_on = worker;
  fiber.scheduler->resources(worker).registry.add(fiber);
}

// After the fiber's last user code. Returns the worker that it is on by then.
Worker& withdraw(Fiber& fiber) noexcept {
  if (fiber.made_scope) disown_scopes(fiber);
  fiber.scheduler->resources(fiber.registered_on).registry.remove(fiber);
  return *Worker::current();
}

[[gnu::always_inline]] inline void leave(Worker& worker) noexcept {
  worker.core.begin_exit();
  worker.scheduler().release_fiber();
  worker.core.count(Count::finished);
}

void pass_failure_to_scope(Fiber& fiber) noexcept {
  ScopeState& scope = *fiber.scope;
  Failure failure = std::exchange(fiber.failure, {});
  if (scope.on_failure != nullptr) return (*scope.on_failure)(std::move(failure.exception));
  {
    const std::lock_guard lock{scope.lock};
    if (scope.was_called_off && fiber.severity == Severity::returned_cancellation) return;
    if (!scope.failure.exception || fiber.severity > scope.severity) {
      std::swap(scope.failure, failure);
      scope.severity = fiber.severity;
    }
  }
  cancel(scope, true);
}

Worker& end_child(Fiber& fiber) noexcept {
  if (fiber.failure.exception) pass_failure_to_scope(fiber);
  fiber.job->~Job();
  Worker& worker = withdraw(fiber);
  leave(worker);
  {
    ScopeState& scope = *fiber.scope;
    Wakeups woken;
    const std::lock_guard lock{scope.lock};
    scope.children.remove(fiber);
    scope.cut_short_at = std::max(scope.cut_short_at, fiber.cut_short_at);
    scope.free_place(woken);
  }
  free_block(fiber);
  return worker;
}

Worker& end_task_fiber(Fiber& fiber) noexcept {
  Worker* worker = &withdraw(fiber);
  {
    Wakeup joiner;
    const std::lock_guard lock{fiber.lock};
    if (!fiber.detached) {
      leave(*worker);
      fiber.finished = true;  // from the unlock on, the Task may free the fiber
      fiber.joiners.notify_one(joiner);
      return *worker;
    }
  }
  enrol(worker->core.id, fiber);  // it is about to run user code again, which shutdown must reach
  discard_outcome(fiber);
  worker = &withdraw(fiber);
  leave(*worker);
  free_block(fiber);
  return *worker;
}

inline void run_job(Fiber& fiber) noexcept {
  try {
    fiber.home == nullptr ? fiber.job->run() : run_as_visit(fiber);
  } catch (...) {
    record_failure(fiber);
  }
}

// A local's destructor may read an inherited value, and that one's may make a local.
[[gnu::noinline]] void clear_extras(Fiber& fiber) noexcept {
  fiber.extras->clear_locals();
  disinherit(fiber);
  fiber.extras->clear_locals();
  Listeners unheard;  // the Task of a fiber that has ended may still be cancelled
  const std::lock_guard lock{fiber.lock};
  unheard.swap(fiber.extras->listeners);
}

inline void drop_possessions(Fiber& fiber) noexcept {
  fiber.job->drop_callable();
  if (fiber.extras) clear_extras(fiber);
}

Worker& end(Fiber& fiber) noexcept {
  drop_possessions(fiber);
  return fiber.scope != nullptr ? end_child(fiber) : end_task_fiber(fiber);
}

}  // namespace

void throw_forked() {
  throw std::logic_error{
      "hearth: this runtime was created before fork(), and has no workers in the child"};
}

Fiber& create_fiber(Scheduler& scheduler, Worker* worker, const SpawnOptions* options,
                    const JobRecipe& recipe) {
  if (scheduler.is_in_forked_child()) throw_forked();
  const std::size_t offset = (sizeof(Fiber) + recipe.alignment - 1) & ~(recipe.alignment - 1);
  const std::size_t bytes = offset + recipe.size;
  Fiber& fiber = with_calls_in_place(allocate_fiber, worker, bytes, recipe.alignment);
  fiber.scheduler = &scheduler;
  fiber.id = worker != nullptr && &worker->scheduler() == &scheduler ? worker->new_fiber_id()
                                                                     : scheduler.new_fiber_id();
  fiber.kind = kind_of(recipe);
  fiber.stack_class = scheduler.config().stack_class;
  const Context* spawner = worker != nullptr ? worker->running() : nullptr;
  fiber.lineage = (spawner != nullptr ? *spawner : current_context()).lineage;
  bool is_admitted = false;
  try {
    if (options != nullptr && !are_default(*options)) apply(*options, scheduler, fiber);
    if (fiber.lineage.has_inheritance) [[unlikely]] {
      pass_on(fiber);
    }
    scheduler.admit_fiber(fiber.stack_class);
    is_admitted = true;
    fiber.job = recipe.build(reinterpret_cast<std::byte*>(&fiber) + offset, recipe.source);
  } catch (...) {
    if (is_admitted) scheduler.release_fiber();
    free_block(fiber);
    throw;
  }
  return fiber;
}

Fiber& create_fiber_with_stack(Scheduler& scheduler, const JobRecipe& recipe) {
  Fiber& fiber = create_fiber(scheduler, Worker::current(), nullptr, recipe);
  try {
    if (Worker* worker = Worker::current();
        worker != nullptr && &worker->scheduler() == &scheduler) {
      const CallsInPlace in_place;
      worker->give_stack(fiber);
    } else {
      fiber.stack = &scheduler.take_stack(fiber.stack_class);
    }
  } catch (...) {
    scheduler.release_fiber();
    destroy_fiber(fiber);
    throw;
  }
  return fiber;
}

void check_options(const Scheduler& scheduler, const SpawnOptions& options) {
  Fiber unborn;
  apply(options, scheduler, unborn);
}

void launch(Fiber& fiber) noexcept {
  // A dump finds other new fibers by taking them from their queues, which nobody may do to this.
  if (fiber.pinned) [[unlikely]] {
    enrol(fiber.record.last, fiber);
  }
  Worker* worker = Worker::current();  // building the job ran user code, which may have moved us
  if (worker != nullptr && &worker->scheduler() == fiber.scheduler) {
    const auto start = [](Worker* here, Fiber* child) { here->core.placer().start(*child); };
    with_calls_in_place(start, worker, &fiber);
  } else {
    fiber.scheduler->place_from_outside(fiber);
  }
}

Worker& live(Worker& first, Fiber& fiber) noexcept {
  if (!fiber.pinned) enrol(first.core.id, fiber);
  if (fiber.stack != nullptr) run_job(fiber);
  return end(fiber);
}

// Shutdown reaches a task through its caller, and nobody else can be waiting for it.
Worker& live_as_callee(Worker& first, Fiber& fiber) noexcept {
  if (fiber.scope != nullptr) return live(first, fiber);
  run_job(fiber);
  drop_possessions(fiber);
  if (fiber.made_scope) disown_scopes(fiber);
  Worker& worker = *Worker::current();
  leave(worker);
  return worker;
}

void record_failure(Fiber& fiber) noexcept {
  fiber.failure.exception = std::current_exception();
  fiber.severity = severity_of_exception(fiber);
  if (fiber.severity == Severity::exception) {
    fiber.failure.handler = fiber.scheduler->config().on_unhandled_exception;
  }
}

void set_child_failure(std::error_code error, std::exception_ptr for_join) noexcept {
  Fiber& self = *Worker::current()->running();
  self.failure.exception = std::move(for_join);
  self.severity = severity_of_returned(error, self);
}

void report(Failure failure) noexcept {
  if (failure.handler) (*failure.handler)(std::move(failure.exception));
}

void destroy_fiber(Fiber& fiber) noexcept {
  discard_outcome(fiber);
  free_block(fiber);
}

}  // namespace hearth::detail
