// Whether a thread is better off on a worker or at home.
//
// Going to a worker and back costs two wakeups of kernel threads, and each wait there saves part of
// one. So a stay pays only if it holds several waits. That is the whole rule: whatever sends a
// thread home too soon, be it files, signals or long runs, keeps it there twice as long each time.
#pragma once

#include <algorithm>
#include <cstdint>

namespace hearth::detail {

class Habit {
 public:
  // At each call that a worker could serve. Returns whether to try going to one.
  constexpr bool is_due_to_leave() noexcept {
    if (calls_left_ == 0) return true;
    --calls_left_;
    return false;
  }

  // After a stay, or with no waits after finding that it cannot leave.
  constexpr void note_stay(std::uint64_t waits) noexcept {
    calls_at_home_ =
        waits >= paying_waits ? calls_at_home_ / 2 : std::min(2 * calls_at_home_ + 1, most_calls);
    calls_left_ = calls_at_home_;
  }

 private:
  static constexpr std::uint64_t paying_waits = 8;

  // A thread whose work changes finds out after this many, and one that does not loses a hundredth
  // of a microsecond on each.
  static constexpr std::uint32_t most_calls = 4095;

  // A fiber costs about as much as this many waits, and many threads end after fewer.
  static constexpr std::uint32_t first_calls = 4;

  std::uint32_t calls_at_home_ = 0;
  std::uint32_t calls_left_ = first_calls;
};

}  // namespace hearth::detail
