// What the scheduler learns about one fiber.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <hearth/detail/time.hpp>
#include <utility>

#include "policy/load.hpp"
#include "policy/move_cost.hpp"

namespace hearth::detail::policy {

// One timed run of a fiber.
struct Run {
  Duration length;
  Duration waited{};  // runnable before it
  Duration absent{};  // blocked before that
  Distance moved = Distance::same;
  Duration refill = std::chrono::seconds{1};  // refill_time() of its worker
  Duration visiting{};  // the part spent on homes' data, which does not move with the fiber
};

// Plain averages, but for the corrections that name the workload which is slower without them.
class FiberRecord {
 public:
  WorkerId last = no_worker;  // where it last ran

  [[nodiscard]] Duration short_sleep() const noexcept { return sleep_; }
  [[nodiscard]] Duration run() const noexcept { return run_; }
  [[nodiscard]] Duration run_after_wake() const noexcept { return after_wake_; }
  [[nodiscard]] Burden burden() const noexcept { return burden_; }
  [[nodiscard]] Load load() const noexcept { return burden_.load(); }
  [[nodiscard]] bool is_brief() const noexcept { return run_ < to_span(tuning::brief_run); }

  // Within the LLC.
  [[nodiscard]] Duration move_cost() const noexcept { return std::max(cost_, borrowed_); }
  [[nodiscard]] Duration move_cost(Distance distance) const noexcept {
    return scale_by(distance, move_cost());
  }

  // Whether it stays where it is mainly for the sake of data that others use.
  [[nodiscard]] bool mostly_borrows() const noexcept { return borrowed_ > cost_; }
  [[nodiscard]] Duration own_move_cost(Distance distance) const noexcept {
    return scale_by(distance, cost_);
  }

  // For its next few runs, a move costs at least this: the figure of its kind, of its children or
  // of its home.
  void borrow(Duration cost, std::uint8_t runs) noexcept {
    borrowed_ = to_span(cost);
    borrowed_runs_ = runs;
  }

  // What a new fiber may take over from this one: the plain averages.
  [[nodiscard]] FiberRecord legacy() const noexcept {
    FiberRecord legacy = *this;
    legacy.moves_ = {};
    legacy.cost_ = legacy.borrowed_ = {};
    return legacy;
  }

  // The wait for its warm worker that a move would be worth.
  [[nodiscard]] Duration patience() const noexcept { return tuning::move_weight * move_cost(); }

  // What a worker may spin for, or zero. Long sleeps shrink the average too, and then it misleads.
  // `visitors`.
  [[nodiscard]] Duration expected_sleep(const Policy& policy = {}) const noexcept {
    return sleeps_in_doubt_ != 0 && has(policy, Rule::long_sleeps) ? Span::zero() : sleep_;
  }

  void note_sleep(Duration sleep) noexcept {
    if (sleeps_in_doubt_ != 0) --sleeps_in_doubt_;
    if (sleep > 2 * tuning::spin_cap) sleeps_in_doubt_ = tuning::sleeps_remembered;
    sleep_ = sleep < tuning::short_sleep ? blend(sleep_, sleep) : sleep_ / 2;
  }

  void note_run_after_wake(Duration length) noexcept {
    after_wake_ = blend(after_wake_, without_outlier(length, after_wake_), tuning::quick_memory);
  }

  void note_run(const Run& run, const Policy& policy = {}) noexcept {
    note_burden(run, policy);
    if (borrowed_runs_ == 1) borrowed_ = {};
    if (borrowed_runs_ != 0) --borrowed_runs_;
    // The first run builds the fiber's state, and says nothing of what moving it would cost.
    // `tcp-rr`.
    if (run_ == Span::zero()) {
      run_ = std::max(Span{1}, to_span(run.length));
      if (has(policy, Rule::first_run)) return;
    }
    const Duration counted =
        has(policy, Rule::outliers) ? without_outlier(run.length, run_) : run.length;
    const Duration usual = std::exchange(run_, blend(run_, counted));
    const Duration own = run.length - run.visiting;
    // A fiber that does nothing but visit gets no sample, so its last figure must fade. `shards`.
    if (own < run.visiting / tuning::memory && has(policy, Rule::visit_decay)) {
      cost_ /= 2;
      return;
    }
    moves_.note(own, run.moved, usual, run.refill, policy);
    cost_ = to_span(moves_.estimate(run_, run.refill, policy));
  }

 private:
  void note_burden(const Run& run, const Policy& policy) noexcept {
    demand_ = blend(demand_, run.length + run.waited);
    cycle_ = blend(cycle_, run.length + run.waited + run.absent);
    waited_ = blend(waited_, run.waited);
    const Duration lost = (move_cost() + tuning::wake_parked) * cycle_.count();
    const bool waits_often =
        lost < tuning::load_period * waited_.count() && has(policy, Rule::tolerance);
    burden_ = {load_of(demand_, cycle_), waits_often ? Duration{lost / waited_} : Duration::max()};
  }

  Burden burden_;
  Span sleep_{};
  Span run_{};
  Span after_wake_{};
  Span cost_{};
  Span borrowed_{};
  MoveCost moves_;
  Span demand_{};
  Span cycle_{};
  Span waited_{};
  std::uint8_t borrowed_runs_ = 0;
  std::uint8_t sleeps_in_doubt_ = 0;  // until a long one is forgotten
};

}  // namespace hearth::detail::policy
