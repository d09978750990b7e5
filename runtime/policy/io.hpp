// What the scheduler tells an I/O back end: how long its work may wait. The back end chooses the
// system calls, and knows nothing else of the worker.
#pragma once

#include <cstddef>
#include <cstdint>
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

// Whether a send may wait to share a system call.
enum class Sharing : std::uint8_t {
  none,
  with_queued,  // only with requests that are waiting already
  with_later,   // other fibers are about to run, and may make some
};

constexpr Sharing send_sharing(Duration senders_run, std::size_t waiting) noexcept {
  if (senders_run >= tuning::batching_run) return Sharing::none;
  return waiting != 0 ? Sharing::with_later : Sharing::with_queued;
}

// How the worker will poll once the caller has blocked.
struct Polling {
  bool spinning;           // without a pause, having nothing else to run
  bool between_long_runs;  // of a few other fibers
};

constexpr Polling polling(const Policy& policy, Duration mean_run, std::size_t waiting) noexcept {
  return {policy.spin && waiting == 0,
          mean_run >= tuning::long_run && waiting < tuning::held_receives};
}

}  // namespace hearth::detail::policy
