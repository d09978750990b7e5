// The threads and processes that fibers start.
#pragma once

#include "api/allowance.hpp"

namespace hearth::detail {

// For a worker's thread, once `allowance` has pinned it to `cpu`. This call is also what brings the
// definitions of pthread_create() and the rest out of a static library.
void keep_pin_from_offspring(Allowance& allowance, unsigned cpu) noexcept;

// Defined by the hooks, if the program has them. Called before any thread is started.
[[gnu::weak]] void before_new_thread() noexcept;

}  // namespace hearth::detail
