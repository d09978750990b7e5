#include "sync/scope.hpp"

#include <algorithm>
#include <hearth/scope.hpp>
#include <mutex>
#include <stdexcept>

#include "fiber/cancel.hpp"
#include "os/cpu.hpp"
#include "os/error.hpp"
#include "sched/lifecycle.hpp"
#include "sched/wait.hpp"
#include "sched/worker.hpp"

namespace hearth {
namespace {

using detail::Fiber;
using detail::ScopeState;

bool caller_is_child_of(const ScopeState& scope) noexcept {
  const detail::Worker* worker = detail::fiber_worker();
  return worker != nullptr && worker->running()->scope == &scope;
}

// Returns the failure, which is the caller's to deal with.
detail::Failure wait_for_children(ScopeState& scope) noexcept {
  for (;;) {
    std::unique_lock lock{scope.lock};
    if (scope.places_taken == 0) {
      detail::current_context().share_cut(scope.cut_short_at);
      return std::exchange(scope.failure, {});
    }
    // Oldest first, as they would have run anyway, but a tree of scopes then runs depth first.
    Fiber* oldest = scope.children.front();
    detail::Worker* worker = detail::fiber_worker();
    if (worker != nullptr && oldest != nullptr && worker->take_for_call(*oldest)) {
      lock.unlock();
      worker->call(*oldest);
      continue;
    }
    detail::Waiter self;
    scope.joiners.push_back(self);
    static_cast<void>(
        scope.joiners.wait(detail::Awaiting::scope, self, lock, detail::Interrupt::none));
  }
}

std::errc take_place(ScopeState& scope) noexcept {
  std::unique_lock lock{scope.lock};
  if (scope.places_taken < scope.limit) {
    ++scope.places_taken;
    return detail::no_error;
  }
  detail::Waiter self;
  scope.spawners.push_back(self);
  return scope.spawners.wait(detail::Awaiting::scope_room, self, lock,
                             detail::Interrupt::cancel_or_deadline);
}

Fiber& create_child(ScopeState& scope, bool holds_place, const SpawnOptions& options,
                    const detail::JobRecipe& recipe) try {
  return detail::create_fiber(*scope.scheduler, detail::Worker::current(), &options, recipe);
} catch (...) {
  detail::Wakeups woken;
  const std::lock_guard lock{scope.lock};
  if (holds_place) scope.free_place(woken);
  throw;
}

Fiber& add_child(ScopeState& scope, bool holds_place, const SpawnOptions& options,
                 const detail::JobRecipe& recipe) {
  Fiber& child = create_child(scope, holds_place, options, recipe);
  child.scope = &scope;
  child.deadline = std::min({child.deadline, scope.deadline, detail::current_context().deadline});
  const std::lock_guard lock{scope.lock};
  if (!holds_place) ++scope.places_taken;
  scope.children.push_back(child);
  if (scope.cancelled) child.word.cancel();
  return child;
}

// The owner's lock comes first in the order, but only the scope's keeps the owner alive.
void leave_owner(ScopeState& scope) noexcept {
  for (;; detail::os::relax()) {
    const std::lock_guard lock{scope.lock};
    if (scope.owner == nullptr) return;
    if (const std::unique_lock owner_lock{scope.owner->lock, std::try_to_lock}) {
      scope.owner->scopes.remove(scope);
      return;
    }
  }
}

}  // namespace

void detail::start_child_at(ScopeState& scope, WorkerId worker, const SpawnOptions& options,
                            const JobRecipe& recipe) {
  Fiber& child = add_child(scope, false, options, recipe);
  const CallsInPlace in_place;
  Worker::current()->core.placer().start_at(worker, child);
}

Scope::Scope(std::size_t limit) {
  if (limit == 0) throw std::invalid_argument{"hearth: a Scope's limit must be at least 1"};
  state_.limit = limit;
  const detail::Worker& worker = detail::require_fiber("hearth::Scope's constructor");
  Fiber& owner = *worker.running();
  state_.scheduler = &worker.scheduler();
  state_.deadline = owner.deadline;
  state_.was_made_in_exit = owner.lineage.is_exiting;
  if (owner.shielded) return;
  state_.owner = &owner;
  owner.made_scope = true;
  const std::lock_guard lock{owner.lock};
  state_.cancelled = owner.word.is_cancelled();
  owner.scopes.push_back(state_);
}

Scope::~Scope() {
  if (detail::is_overtaken_by_exit(state_.was_made_in_exit)) {
    leave_owner(state_);
    return;
  }
  if (caller_is_child_of(state_)) detail::os::die("a Scope was destroyed by one of its children");
  detail::cancel(state_, detail::caller_is_failing());
  detail::Failure failure = wait_for_children(state_);
  leave_owner(state_);
  if (failure.exception) detail::report(std::move(failure));
}

Result<void> Scope::start(const SpawnOptions& options, const detail::JobRecipe& recipe) {
  const bool limited = state_.limit != unbounded;
  if (limited) {
    if (const std::errc error = take_place(state_); error != detail::no_error) return error;
  }
  detail::launch(add_child(state_, limited, options, recipe));
  return {};
}

void Scope::join() {
  if (caller_is_child_of(state_)) {
    throw std::logic_error{
        "hearth: a fiber called Scope::join() on its own scope, and would wait for itself"};
  }
  const detail::EndsElsewhere if_checked;
  const detail::Failure failure = wait_for_children(state_);
  if (failure.exception) std::rethrow_exception(failure.exception);
}

void Scope::cancel() noexcept {
  {
    const std::lock_guard lock{state_.lock};
    if (!state_.cancelled) state_.was_called_off = true;
  }
  detail::cancel(state_);
}

}  // namespace hearth
