// What the scheduler tells an I/O back end: how long its work may wait. The back end chooses the
// system calls, and knows nothing else of the worker.
#pragma once

#include <hearth/policy.hpp>

#include "policy/tuning.hpp"

namespace hearth::detail::policy {

// How hard a poll tries.
enum class Effort : std::uint8_t {
  thrifty,   // other fibers are ready to run: batch system calls
  prompt,    // ask the kernel, but leave requests to their owner, which is about to submit them
  thorough,  // ask the kernel, and submit everything unless that wakes a fiber
  forced,    // submit everything, whatever it finds
};

// What lies ahead of a fiber that starts a transfer.
struct Outlook {
  constexpr Outlook(const Policy& policy, Duration own_run, Duration mean_run,
                    std::size_t waiting) noexcept
      : may_batch{own_run < tuning::batching_run},
        others_follow{waiting != 0},
        will_spin{policy.spin && waiting == 0},
        has_few_long_runs{mean_run >= tuning::long_run && waiting < tuning::held_receives} {}

  bool may_batch;          // it gains by waiting to share a system call
  bool others_follow;      // other fibers are about to run, and may make requests too
  bool will_spin;          // the worker will poll without a pause once the fiber has blocked
  bool has_few_long_runs;  // it will poll between those
};

}  // namespace hearth::detail::policy
