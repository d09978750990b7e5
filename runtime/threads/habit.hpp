// Whether a thread is better off on a worker or at home.
//
// One account decides. A wait on a worker saves a switch in the kernel, any other call there costs
// a little more than at home, and going there and back costs two wakeups of kernel threads. A thread
// that runs out of credit goes home. Whatever ends a stay before it has paid, be it that, files,
// signals or long runs, keeps the thread at home for at least twice as long as the time before.
#pragma once

#include <algorithm>
#include <cstdint>

namespace hearth::detail {

class Habit {
 public:
  // A new thread spends its first calls at home.
  constexpr explicit Habit(std::int64_t first_calls) noexcept : calls_left_{first_calls} {}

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
    const std::int64_t by_loss = -earned_ * calls_for_each_lost;
    calls_at_home_ = earned_ >= passage_costs ? 0 : std::clamp(by_loss, doubled(calls_at_home_), most_calls);
    calls_left_ = calls_at_home_;
    gained_ += earned_ - passage_costs;
    earned_ = 0;
    credit_ = passage_costs;
  }

  // For the threads that start after this one has ended, so that those that live for one request
  // get no fiber.
  [[nodiscard]] constexpr std::int64_t revise_first_calls(std::int64_t so_far) const noexcept {
    return gained_ + earned_ >= fiber_costs ? so_far / 2 : std::min(doubled(so_far), most_first_calls);
  }

 private:
  // In units of what a call costs more on a worker, which is about a tenth of a microsecond.
  static constexpr int wait_saves = 24;
  static constexpr int passage_costs = 128;
  static constexpr int fiber_costs = 512;

  // A burst of this many calls with no wait does not send home a thread that has gained so far.
  static constexpr int most_credit = 4 * passage_costs;

  // Calls that were seen not to wait say more than a stay that was cut short. With fewer, such
  // threads are spread over both places, and wake each other for every message: `hackbench`.
  static constexpr int calls_for_each_lost = 64;

  // A thread whose work changes finds out after this many.
  static constexpr std::int64_t most_calls = 8191;
  static constexpr std::int64_t most_first_calls = 255;

  static constexpr std::int64_t doubled(std::int64_t calls) noexcept {
    return std::min((2 * calls) + 1, most_calls);
  }

  std::int64_t gained_ = 0;  // by earlier stays
  std::int64_t earned_ = 0;  // in this one
  std::int64_t calls_at_home_ = 0;
  std::int64_t calls_left_;
  int credit_ = passage_costs;
};

}  // namespace hearth::detail
