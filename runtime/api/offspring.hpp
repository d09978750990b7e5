// The threads and processes that fibers start.
#pragma once

#include "api/allowed_cpus.hpp"

namespace hearth::detail {

// For a worker's thread, once `allowed` has pinned it to `cpu`. This call is also what brings the
// definitions of pthread_create() and the rest out of a static library.
void keep_pin_from_offspring(AllowedCpus& allowed, unsigned cpu) noexcept;

// Before any thread is started, the first calls the second, which the hooks define if the program
// has them.
void announce_thread() noexcept;
[[gnu::weak]] void before_new_thread() noexcept;

}  // namespace hearth::detail
