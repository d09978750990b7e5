#include "fiber/cancel.hpp"

#include <mutex>

namespace hearth::detail {
namespace {

using Scopes = decltype(Fiber::scopes);
using Children = decltype(ScopeState::children);

void enter(Fiber& fiber) noexcept {
  fiber.lock.lock();
  if (fiber.word.cancel()) resume(fiber);
}

// Returns the first child to visit. A scope that is already cancelled has none.
Fiber* enter(ScopeState& scope) noexcept {
  scope.lock.lock();
  return std::exchange(scope.cancelled, true) ? nullptr : scope.children.front();
}

}  // namespace

void cancel(Fiber& fiber) noexcept {
  enter(fiber);
  const std::lock_guard lock{fiber.lock, std::adopt_lock};
  for (ScopeState* scope = fiber.scopes.front(); scope != nullptr; scope = Scopes::after(*scope)) {
    cancel(*scope);
  }
}

// Depth first, without recursion, since scopes may nest deeper than the canceller's stack. The
// locks along the current path keep it alive: nothing leaves its parent without the parent's lock.
void cancel(ScopeState& top) noexcept {
  ScopeState* scope = &top;
  Fiber* child = enter(top);
  while (child != nullptr || scope != &top) {
    ScopeState* next = nullptr;
    if (child != nullptr) {
      enter(*child);
      next = child->scopes.front();
    } else {
      child = scope->owner;
      next = Scopes::after(*scope);
      scope->lock.unlock();
    }
    if (next != nullptr) {
      scope = next;
      child = enter(*scope);
    } else {
      scope = child->scope;
      std::exchange(child, Children::after(*child))->lock.unlock();
    }
  }
  top.lock.unlock();
}

}  // namespace hearth::detail
