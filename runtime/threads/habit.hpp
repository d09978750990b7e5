// Whether a thread is better off on a worker or at home.
//
// One account decides. A wait on a worker saves a switch in the kernel, any other call there costs
// a little more than at home, and going there and back costs two wakeups of kernel threads. A thread
// that runs out of credit goes home. Whatever ends a stay before it has paid, be it that, files,
// signals or long runs, keeps the thread at home twice as long each time.
#pragma once

#include <algorithm>
#include <cstdint>

namespace hearth::detail {

class Habit {
 public:
  // At home, at each call that a worker could serve. Returns whether to try going to one.
  constexpr bool is_due_to_leave() noexcept {
    if (calls_left_ == 0) return true;
    --calls_left_;
    return false;
  }

  // On a worker, after each call. Returns whether to stay.
  constexpr bool note_call(bool has_waited) noexcept {
    const int gain = has_waited ? wait_saves : -1;
    earned_ += gain;
    credit_ = std::min(credit_ + gain, most_credit);
    return credit_ > 0;
  }

  // After a stay, or after finding that it cannot leave.
  constexpr void end_stay() noexcept {
    calls_at_home_ = earned_ >= passage_costs ? calls_at_home_ / 2 : std::min(2 * calls_at_home_ + 1, most_calls);
    calls_left_ = calls_at_home_;
    earned_ = 0;
    credit_ = passage_costs;
  }

 private:
  // In units of what a call costs more on a worker, which is about a tenth of a microsecond.
  static constexpr int wait_saves = 24;
  static constexpr int passage_costs = 128;

  // A burst of this many calls with no wait does not send home a thread that has gained so far.
  static constexpr int most_credit = 4 * passage_costs;

  // A thread whose work changes finds out after this many, and one whose work does not loses less
  // than a hundredth of a microsecond on each.
  static constexpr std::uint32_t most_calls = 4095;

  // Many threads end after fewer, and need no fiber.
  static constexpr std::uint32_t first_calls = 4;

  std::int64_t earned_ = 0;  // in this stay
  int credit_ = passage_costs;
  std::uint32_t calls_at_home_ = 0;
  std::uint32_t calls_left_ = first_calls;
};

}  // namespace hearth::detail
