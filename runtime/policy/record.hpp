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

// Whether each of the last eight samples was long, the newest lowest.
class History {
 public:
  void add(bool is_long) noexcept {
    bits_ = static_cast<std::uint8_t>((unsigned{bits_} << 1U) | (is_long ? 1U : 0U));
  }

  [[nodiscard]] bool any_of_last(unsigned count) const noexcept {
    return (bits_ & bits_below(count)) != 0;
  }

 private:
  std::uint8_t bits_ = 0;
};

// Plain averages, but for the corrections that name the workload which is slower without them.
class FiberRecord {
 public:
  WorkerId last = no_worker;  // where it last ran

  [[nodiscard]] Duration short_sleep() const noexcept { return sleep_; }
  [[nodiscard]] Duration run() const noexcept { return run_; }
  [[nodiscard]] Duration run_after_wake() const noexcept { return after_wake_; }
  [[nodiscard]] Load load() const noexcept { return load_; }
  [[nodiscard]] bool is_brief() const noexcept { return run_ < to_span(tuning::brief_run); }

  [[nodiscard]] Duration move_cost(Distance distance = Distance::llc) const noexcept {
    return scale_by(distance, std::max(cost_, borrowed_));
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
    legacy.unpaid_move_ = Distance::same;
    return legacy;
  }

  // The wait for its warm worker that a move would be worth.
  [[nodiscard]] Duration patience(Distance distance = Distance::llc) const noexcept {
    return tuning::move_weight * move_cost(distance);
  }

  // How long another worker must have been idle for this fiber to have waited, meanwhile, as long
  // as a move there would have taken. It is the maximum if the fiber seldom waits. `hog`.
  [[nodiscard]] Duration tolerance() const noexcept {
    return tolerance_us_ == 0 ? Duration::max() : std::chrono::microseconds{tolerance_us_};
  }

  // What a worker may spin for, or zero. Long sleeps shrink the average too, and then it misleads.
  // `visitors`.
  [[nodiscard]] Duration expected_sleep(const Policy& policy = {}) const noexcept {
    const bool has_slept_long = sleeps_.any_of_last(tuning::sleeps_remembered);
    return has_slept_long && has(policy, Rule::long_sleeps) ? Span::zero() : sleep_;
  }

  void note_sleep(Duration sleep) noexcept {
    sleeps_.add(sleep > tuning::too_long_to_spin);
    sleep_ = sleep < tuning::short_sleep ? blend(sleep_, sleep) : sleep_ / 2;
  }

  // A long one with none shortly before it may be an interrupt, which must not part a pair.
  // `producer-consumer`.
  void note_run_after_wake(Duration length, const Policy& policy = {}) noexcept {
    const bool is_long = length > tuning::about_to_block;
    if (is_long && !after_wakes_.any_of_last(tuning::memory) && has(policy, Rule::steady_pairs))
      length = tuning::about_to_block;
    after_wakes_.add(is_long);
    after_wake_ = blend(after_wake_, without_outlier(length, after_wake_), tuning::quick_memory);
  }

  void note_run(const Run& run, const Policy& policy = {}) noexcept {
    note_load(run);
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
    // A run far shorter than usual did not reach the fiber's state, so the next one pays for the
    // move. `staged`.
    unpaid_move_ = std::max(unpaid_move_, run.moved);
    const Duration own = run.length - run.visiting;
    // A fiber that does nothing but visit gets no sample, so its last figure must fade. `shards`.
    if (own < run.visiting / tuning::trivial_run && has(policy, Rule::visit_decay)) cost_ /= 2;
    if (own < run_ / tuning::trivial_run && has(policy, Rule::late_charge)) return;
    moves_.note(own, std::exchange(unpaid_move_, Distance::same), usual, run.refill, policy);
    cost_ = to_span(moves_.estimate(run_, run.refill, policy));
    const Duration lost = (move_cost() + tuning::wake_parked) * cycle_.count();
    const bool waits_often =
        lost < tuning::load_period * waited_.count() && has(policy, Rule::tolerance);
    tolerance_us_ = static_cast<std::uint16_t>(waits_often ? lost / waited_ / 1000 : 0);
  }

 private:
  void note_load(const Run& run) noexcept {
    demand_ = blend(demand_, run.length + run.waited);
    cycle_ = blend(cycle_, run.length + run.waited + run.absent);
    waited_ = blend(waited_, run.waited);
    load_ = static_cast<std::int16_t>(std::min(full_load, load_of(demand_, cycle_)));
  }

  std::int16_t load_ = 0;
  Span sleep_{};
  Span run_{};
  Span after_wake_{};
  Span cost_{};
  Span borrowed_{};
  MoveCost moves_;
  Span demand_{};
  Span cycle_{};
  Span waited_{};
  std::uint16_t tolerance_us_ = 0;
  Distance unpaid_move_ = Distance::same;
  std::uint8_t borrowed_runs_ = 0;
  History sleeps_;
  History after_wakes_;
};

}  // namespace hearth::detail::policy
