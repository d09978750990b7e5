#include "fiber/cancel.hpp"

#include <mutex>

namespace hearth::detail {
namespace {

using Scopes = decltype(Fiber::scopes);
using Children = decltype(ScopeState::children);

// Returns the first child to visit. A scope that is already cancelled has none.
Fiber* enter(ScopeState& scope) noexcept {
  scope.lock.lock();
  return std::exchange(scope.cancelled, true) ? nullptr : scope.children.front();
}

// The next fiber to visit below `fiber`: a child of its scopes from `scope` on, whose scope stays
// locked, or else the task that it is running.
Fiber* first_below(const Fiber& fiber, ScopeState* scope) noexcept {
  for (; scope != nullptr; scope = Scopes::after(*scope)) {
    if (Fiber* child = enter(*scope)) return child;
    scope->lock.unlock();
  }
  return fiber.callee;
}

Fiber* enter(Fiber& fiber, bool for_failure, Listeners& to_tell) noexcept {
  fiber.lock.lock();
  if (fiber.extras) to_tell.splice_after(to_tell.before_begin(), fiber.extras->listeners);
  if (for_failure) fiber.follows_failure = true;
  if (fiber.word.cancel()) resume(fiber);
  return first_below(fiber, fiber.scopes.front());
}

}  // namespace

// Depth first, without recursion, since fibers may nest deeper than the canceller's stack. The
// locks along the current path keep it alive: nothing leaves its parent without the parent's lock.
void cancel(Fiber& top, bool for_failure, Listeners& to_tell) noexcept {
  Fiber* at = &top;
  for (Fiber* next = enter(top, for_failure, to_tell); next != nullptr || at != &top;) {
    if (next != nullptr) {
      at = next;
      next = enter(*at, for_failure, to_tell);
      continue;
    }
    Fiber& done = *at;
    ScopeState* scope = done.scope;
    at = scope != nullptr ? scope->owner : done.caller;
    next = scope != nullptr ? Children::after(done) : nullptr;
    done.lock.unlock();
    if (scope != nullptr && next == nullptr) {
      scope->lock.unlock();
      next = first_below(*at, Scopes::after(*scope));
    }
  }
  top.lock.unlock();
}

void cancel(Fiber& top, bool for_failure) noexcept {
  Listeners to_tell;
  cancel(top, for_failure, to_tell);
  tell(to_tell);
}

void cancel(ScopeState& scope, bool for_failure) noexcept {
  Listeners to_tell;
  for (Fiber* child = enter(scope); child != nullptr; child = Children::after(*child))
    cancel(*child, for_failure, to_tell);
  scope.lock.unlock();
  tell(to_tell);
}

}  // namespace hearth::detail
