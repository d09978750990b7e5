// Where the kernel puts a task that another in its LLC wakes: select_task_rq_fair().
//
// wake_wide() is left out, since it is never true of tasks that each wake only the other.
#pragma once

#include "sim/kernel/system.hpp"

namespace bench::sim::kernel {

struct Choice {
  RunQueue* cpu = nullptr;
  unsigned scanned = 0;  // CPUs that the scan of the LLC looked at
};

Choice choose_cpu(Task& wakee, const Task& waker, const Features& features, Instant now) noexcept;

}  // namespace bench::sim::kernel
