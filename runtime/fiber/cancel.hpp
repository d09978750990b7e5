// Cancellation, which passes from a fiber to its scopes and its callee, and from a scope to its
// children.
#pragma once

#include "fiber/fiber.hpp"

namespace hearth::detail {

// Makes runnable a context whose wait the caller has ended. The scheduler defines it.
void resume(Context& context) noexcept;

// The caller keeps the fiber or scope alive, and holds no fiber's or scope's lock.
void cancel(Fiber& top, bool for_failure = false) noexcept;
void cancel(ScopeState& scope, bool for_failure = false) noexcept;

// Listeners are users' code. A caller that holds some other lock gathers them, and tells them
// after.
void cancel(Fiber& top, bool for_failure, Listeners& to_tell) noexcept;

inline void tell(const Listeners& to_tell) noexcept {
  for (const auto& listener : to_tell) listener();
}

}  // namespace hearth::detail
