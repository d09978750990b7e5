// The process's one table of futex waiters.
//
// Every lock, condition, semaphore and static guard waits in futex(), so this serves them all and
// their logic stays their own. Fibers and kernel threads stand in one line, and whoever wakes need
// not know which it meets. Futexes in memory that another process may share, those that the
// end of a thread wakes, and those that inherit priority are the kernel's.
#pragma once

#include "hooks/call.hpp"

namespace hearth::detail {

// For any call of futex(), on a worker or on a kernel thread.
Verdict serve_futex(Call& call) noexcept;

// Whether that is about to sleep in the table, for something that may take long.
bool is_futex_sleep(const Call& call) noexcept;

// Whether it is of the form in which a condition waits, and not that of a mutex.
bool is_bitset_wait(const Call& call) noexcept;

// Before any call is caught.
void find_main_arena();

void forget_futexes_in_child() noexcept;

}  // namespace hearth::detail
