// What the scheduler learns about one fiber.
#pragma once

#include <algorithm>
#include <cstdint>

#include "policy/load.hpp"
#include "policy/move_cost.hpp"
#include "policy/rules.hpp"

namespace hearth::detail::policy {

// One timed run of a fiber.
struct Run {
  Duration length;
  Duration waited{};  // runnable before it
  Duration absent{};  // blocked before that
  Distance moved = Distance::same;
  Duration foreign_time{};  // spent on homes' data or on wakes, and not on the fiber's own data
};

class FiberRecord {
 public:
  WorkerId last = no_worker;  // where it last ran

  [[nodiscard]] Duration short_sleep() const noexcept { return sleep_; }
  [[nodiscard]] Duration run() const noexcept { return run_; }
  [[nodiscard]] Duration run_after_wake() const noexcept { return after_wake_; }
  [[nodiscard]] Load load() const noexcept { return load_; }
  [[nodiscard]] bool is_brief() const noexcept { return run_ < to_span(tuning::brief_run); }

  // Within the LLC. The second leaves out data that others use too.
  [[nodiscard]] Duration move_cost() const noexcept {
    return std::max<Duration>(moves_.estimate(), borrowed_);
  }
  [[nodiscard]] Duration own_move_cost() const noexcept { return moves_.estimate(); }

  // The wait for its warm worker that a move would be worth.
  [[nodiscard]] Duration patience() const noexcept { return tuning::move_weight * move_cost(); }

  // For its next few runs, a move costs at least this: the figure of its kind, of its children or
  // of its home.
  void borrow(Duration cost, std::uint8_t runs) noexcept {
    borrowed_ = to_span(cost);
    borrowed_runs_ = runs;
  }

  void forget_moves() noexcept { moves_ = {}; }

  // What a worker may spin for, or zero. Long sleeps shrink the average too, and then it misleads.
  [[nodiscard]] Duration expected_sleep(const Policy& policy = {}) const noexcept {
    return sleeps_in_doubt_ != 0 && has(policy, Rule::long_sleeps) ? Span::zero() : sleep_;
  }

  void note_sleep(Duration sleep) noexcept {
    if (sleeps_in_doubt_ != 0) --sleeps_in_doubt_;
    if (sleep > 2 * tuning::slowest_wake) sleeps_in_doubt_ = tuning::sleeps_remembered;
    sleep_ = sleep < tuning::short_sleep ? blend(sleep_, sleep) : sleep_ / 2;
  }

  void note_run_after_wake(Duration length) noexcept {
    after_wake_ = blend(after_wake_, without_outlier(length, after_wake_));
  }

  void note_run(const Run& run) noexcept {
    // The first run builds the fiber's state, and would pass for a warm one.
    if (run_ != Span::zero()) moves_.note(run.length - run.foreign_time, run.moved);
    run_ = blend_length(run_, run.length);
    demand_ = blend(demand_, run.length + run.waited);
    cycle_ = blend(cycle_, run.length + run.waited + run.absent);
    load_ = static_cast<std::uint16_t>(load_of(demand_, cycle_));
    if (borrowed_runs_ == 1) borrowed_ = {};
    if (borrowed_runs_ != 0) --borrowed_runs_;
  }

 private:
  std::uint16_t load_ = 0;
  Span sleep_{};
  Span run_{};
  Span after_wake_{};
  Span borrowed_{};
  MoveCost moves_;
  Span demand_{};
  Span cycle_{};
  std::uint8_t borrowed_runs_ = 0;
  std::uint8_t sleeps_in_doubt_ = 0;  // until a long one is forgotten
};

}  // namespace hearth::detail::policy
