// Whether busy kernel threads leave the workers enough of the CPUs.
//
// The kernel gives a worker one thread's share, however many threads it carries. Beside a few busy
// ones those get more at home, so all go there for a while. Then all try again together, since any
// that stayed behind would be among the busy ones.
#pragma once

#include <algorithm>
#include <hearth/detail/time.hpp>

#include "lockfree/memory.hpp"

namespace hearth::detail {

// For any thread. A race can only change the length of one absence.
class Crowding {
 public:
  static constexpr Duration shortest_absence = std::chrono::milliseconds{250};
  static constexpr Duration longest_absence = 32 * shortest_absence;

  // A crowded worker may go this long without a turn in which to say so.
  static constexpr Duration memory = std::chrono::seconds{1};

  [[nodiscard]] bool keeps_threads_home(Instant now) const noexcept { return now < until_.get(); }

  // The workers are crowded out. If they were at the last try too, the next comes twice as late.
  void note(Instant now) noexcept {
    if (keeps_threads_home(now)) return;
    const bool recurs = now - until_.get() < memory;
    absence_.set(std::clamp(recurs ? 2 * absence_.get() : Duration::zero(), shortest_absence,
                            longest_absence));
    until_.set(now + absence_.get());
  }

 private:
  Hint<Instant> until_;
  Hint<Duration> absence_;
};

}  // namespace hearth::detail
