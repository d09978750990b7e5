// Whether a thread is better off on a worker or on its kernel thread.
//
// One account decides. A wait on a worker saves a switch in the kernel, any other call there costs
// a little more than on its kernel thread, and going there and back costs two wakeups of kernel
// threads. A thread leaves its kernel thread when its latest spells there would have paid for that,
// and returns when it runs out of credit. Whatever ends a stay before it has paid, be it that,
// files, signals or long runs, doubles the next spell.
#pragma once

#include <algorithm>
#include <concepts>
#include <cstdint>
#include <utility>

namespace hearth::detail {

class ThreadRecord {
 public:
  // In calls. No shorter spell could pay.
  static constexpr std::int64_t shortest_spell = 8;

  // With a first spell of none, it leaves at its first call.
  constexpr explicit ThreadRecord(std::int64_t first_spell) noexcept
      : spell_{first_spell}, is_due_{first_spell == 0} {}

  // On its kernel thread, at each call that a worker could serve. Returns whether to try going to
  // one. `count_switches` says how often the thread has given up its CPU so far.
  constexpr bool is_due_to_leave(std::invocable auto count_switches) noexcept {
    --lifes_gain_;
    if (is_due_) return true;
    if (calls_ == 0) switches_before_ = count_switches();
    if (++calls_ <= spell_) return false;
    const std::int64_t forgone = ((count_switches() - switches_before_) * wait_saves) - spell_;
    forgone_ = std::max<std::int64_t>(forgone_ + forgone, 0);
    is_due_ = forgone_ >= passage_costs;
    calls_ = 0;
    if (forgone <= 0) begin_longer_spell();
    return is_due_;
  }

  // On a worker, after each call. Returns whether to stay.
  constexpr bool note_call(bool has_waited) noexcept {
    const int gain = has_waited ? wait_saves : -1;
    earned_ += gain;
    lifes_gain_ += gain;
    credit_ = std::min(credit_ + gain, most_credit);
    return credit_ > 0;
  }

  // After a stay, or after finding that it cannot leave.
  constexpr void end_stay() noexcept {
    credit_ = passage_costs;
    forgone_ = 0;
    is_due_ = std::exchange(earned_, 0) >= passage_costs;
    if (is_due_) spell_ = 0;
    begin_longer_spell();
  }

  // As a thread ends, for those that start later: they leave at once if its whole life would have
  // paid for a fiber, wherever it was spent. Threads that live for a request or two get none.
  [[nodiscard]] constexpr std::int64_t revise(std::int64_t first_spell,
                                              std::int64_t switches) const noexcept {
    if (lifes_gain_ + (switches * wait_saves) < fiber_costs)
      return std::clamp(2 * first_spell, shortest_spell, longest_first_spell);
    return first_spell > shortest_spell ? first_spell / 2 : 0;
  }

 private:
  // In units of what a call costs more on a worker, which is about a tenth of a microsecond.
  static constexpr int wait_saves = 24;
  static constexpr int passage_costs = 128;
  static constexpr int fiber_costs = 256;

  // A burst of this many calls with no wait does not send back a thread that has gained so far.
  static constexpr int most_credit = 4 * passage_costs;

  // A thread whose work changes finds out after this many calls.
  static constexpr std::int64_t longest_spell = 4096;
  static constexpr std::int64_t longest_first_spell = 64;

  constexpr void begin_longer_spell() noexcept {
    spell_ = std::clamp(2 * spell_, shortest_spell, longest_spell);
    calls_ = 0;
  }

  std::int64_t spell_;
  std::int64_t calls_ = 0;
  std::int64_t switches_before_ = 0;
  std::int64_t forgone_ = 0;  // by being on its kernel thread
  std::int64_t lifes_gain_ =
      0;                     // had it all been on workers, less the waits that it made elsewhere
  std::int64_t earned_ = 0;  // in this stay
  int credit_ = passage_costs;
  bool is_due_;
};

}  // namespace hearth::detail
