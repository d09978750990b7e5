// What the scheduler learns about one fiber.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <hearth/detail/time.hpp>
#include <utility>

#include "policy/load.hpp"
#include "policy/tuning.hpp"
#include "topology/topology.hpp"

namespace hearth::detail::policy {

// A duration of up to a second, in half the space.
using Span = std::chrono::duration<std::int32_t, std::nano>;

constexpr Span to_span(Duration duration) noexcept {
  return Span{static_cast<Span::rep>(
      std::clamp<Duration>(duration, Duration::zero(), std::chrono::seconds{1}).count())};
}

constexpr int move_quarters(Distance distance) noexcept {
  return tuning::move_quarters[index(distance)];
}

constexpr Duration scale_by(Distance distance, Duration cost_within_llc) noexcept {
  return cost_within_llc * move_quarters(distance) / 4;
}

constexpr std::size_t private_cache_bytes(const HardwareThread& thread) noexcept {
  return thread.l2_bytes != 0 ? thread.l2_bytes : tuning::assumed_l2;
}

// The time to refill a core's private cache, which is the most that a move can cost.
constexpr Duration refill_time(const HardwareThread& thread) noexcept {
  constexpr std::size_t line = 64;
  return tuning::line_refill * static_cast<Duration::rep>(private_cache_bytes(thread) / line);
}

// The kernel or the hypervisor may have had the CPU for part of a sample.
constexpr Duration without_outlier(Duration sample, Duration average) noexcept {
  return std::min(sample, (tuning::outlier_factor * average) + tuning::outlier_allowance);
}

// One timed run of a fiber.
struct Run {
  Duration length;
  Duration waited{};  // runnable before it
  Duration absent{};  // blocked before that
  Distance moved = Distance::same;
  Duration refill = std::chrono::seconds{1};  // refill_time() of its worker
};

class FiberRecord {
 public:
  WorkerId last = no_worker;  // where it last ran

  [[nodiscard]] Duration short_sleep() const noexcept { return sleep_; }
  [[nodiscard]] Duration run() const noexcept { return run_; }
  [[nodiscard]] Duration run_after_wake() const noexcept { return after_wake_; }
  [[nodiscard]] Load load() const noexcept { return load_; }
  [[nodiscard]] bool is_brief() const noexcept { return run_ < to_span(tuning::brief_run); }

  [[nodiscard]] Duration move_cost(Distance distance = Distance::llc) const noexcept {
    return scale_by(distance, cost_);
  }

  // The wait for its warm worker that a move would be worth.
  [[nodiscard]] Duration patience(Distance distance = Distance::llc) const noexcept {
    return tuning::move_weight * move_cost(distance);
  }

  // How long another worker must have been idle for this fiber to have waited, meanwhile, as long
  // as a move there would have taken. It is the maximum if the fiber seldom waits.
  [[nodiscard]] Duration tolerance() const noexcept {
    return tolerance_us_ == 0 ? Duration::max() : std::chrono::microseconds{tolerance_us_};
  }

  // What a worker may spin for, or zero. Long sleeps shrink the average too, and then it misleads.
  [[nodiscard]] Duration expected_sleep() const noexcept {
    return long_sleeps_ != 0 ? Span::zero() : sleep_;
  }

  void note_sleep(Duration sleep) noexcept {
    long_sleeps_ = static_cast<std::uint8_t>(
        ((unsigned{long_sleeps_} << 1U) | (sleep > 2 * tuning::spin_cap ? 1U : 0U)) & 7U);
    sleep_ = sleep < tuning::short_sleep ? sleep_ + ((to_span(sleep) - sleep_) / 8) : sleep_ / 2;
  }

  // A long one with none shortly before it may be an interrupt, which must not part a pair.
  void note_run_after_wake(Duration length) noexcept {
    const bool is_long = length > tuning::about_to_block;
    if (is_long && long_after_wakes_ == 0) length = tuning::about_to_block;
    long_after_wakes_ =
        static_cast<std::uint8_t>((unsigned{long_after_wakes_} << 1U) | (is_long ? 1U : 0U));
    after_wake_ += (clipped(length, after_wake_) - after_wake_) / 4;
  }

  void note_run(const Run& run) noexcept {
    note_load(run);
    // The first run builds the fiber's state, and says nothing of what moving it would cost.
    if (run_ == Span::zero()) {
      run_ = std::max(Span{1}, to_span(run.length));
      return;
    }
    const Span length = clipped(run.length, run_);
    run_ = warm_ == Span::zero() && length < run_ / 4 ? length : run_ + ((length - run_) / 8);
    // A run far shorter than usual did not reach the fiber's state, so the next one pays for the
    // move.
    unpaid_move_ = std::max(unpaid_move_, run.moved);
    if (length < run_ / 8) return;
    const Distance moved = std::exchange(unpaid_move_, Distance::same);
    if (moved <= Distance::l2) {  // too slight a move to measure a real one by
      note_warm_run(length);
    } else {
      note_moved_run(run, moved);
    }
    cost_ = to_span(std::min(estimate_cost(), run.refill));
    if (cost_ < run_ / tuning::negligible_move) cost_ = Span::zero();
    const Duration lost = (move_cost() + tuning::wake_parked) * cycle_.count();
    const bool waits_often = lost < tuning::load_period * waited_.count();
    tolerance_us_ = static_cast<std::uint16_t>(waits_often ? lost / waited_ / 1000 : 0);
  }

 private:
  static constexpr Span clipped(Duration sample, Span average) noexcept {
    return to_span(without_outlier(sample, average));
  }

  void note_load(const Run& run) noexcept {
    const Duration demand = run.length + run.waited;
    demand_ += (to_span(demand) - demand_) / 8;
    cycle_ += (to_span(demand + run.absent) - cycle_) / 8;
    // Waits on the last worker say nothing about the next.
    const bool stayed = run.moved == Distance::same;
    waited_ = stayed ? waited_ + ((to_span(run.waited) - waited_) / 8) : Span::zero();
    load_ = static_cast<std::int16_t>(std::min(full_load, load_of(demand_, cycle_)));
  }

  void note_warm_run(Span length) noexcept {
    // A fiber that does not warm up after a move shares its data with one that it left behind.
    // What looked like the cost of moving is the cost of being here, and must not keep it here.
    still_cold_ = still_cold_ && length > 2 * warm_ && length > warm_ + (excess_ / 2);
    if (still_cold_ && warm_runs_since_move_ != 0) excess_ = Span::zero();
    warm_ = knows_warm() ? warm_ + ((length - warm_) / 8) : length;
    warm_ = std::max(warm_, Span{1});
    moves_in_a_row_ = 0;
    if (warm_runs_since_move_ < most_warm_runs) ++warm_runs_since_move_;
  }

  // Averaging the excess, not the moved run itself, keeps it true when the fiber's work changes.
  void note_moved_run(const Run& run, Distance moved) noexcept {
    if (knows_warm()) {
      const Duration excess = (run.length - warm_) * 4 / move_quarters(moved);
      const Duration most = std::min(run.refill, 8 * Duration{std::max(warm_, excess_)});
      const Span sample =
          excess < Duration::zero() ? -to_span(-excess) : to_span(std::min(excess, most));
      // A cost that is too high stops the moves that would correct it, so a leap must come twice.
      const bool leaps =
          moved_samples_ >= tuning::settled_samples && sample > (2 * excess_) + (warm_ / 4);
      if (moved_samples_ < tuning::settled_samples) ++moved_samples_;
      if (std::exchange(leapt_, leaps) || !leaps) excess_ += (sample - excess_) / moved_samples_;
      ++moves_in_a_row_;
    }
    warm_runs_since_move_ = 0;
    still_cold_ = knows_warm();
  }

  [[nodiscard]] bool knows_warm() const noexcept {
    return warm_ != Span::zero() && moves_in_a_row_ < tuning::stale_warm_moves;
  }

  // Each missing kind of sample is answered with the guess that will produce one.
  [[nodiscard]] Duration estimate_cost() const noexcept {
    if (!knows_warm()) return 2 * Duration{run_};
    return warm_runs_since_move_ >= runs_between_probes() ? Span::zero() : excess_;
  }

  [[nodiscard]] unsigned runs_between_probes() const noexcept {
    if (moved_samples_ < tuning::settled_samples) return tuning::early_probe_runs;
    const auto runs_lost = static_cast<unsigned>(std::clamp(excess_ / warm_, 1, 64));
    return std::min(runs_lost * tuning::probe_rarity, most_warm_runs);
  }

  static constexpr unsigned most_warm_runs = 16384;

  std::int16_t load_ = 0;
  Span sleep_{};
  Span run_{};
  Span after_wake_{};
  Span cost_{};
  Span warm_{};
  Span excess_{};
  Span demand_{};
  Span cycle_{};
  Span waited_{};
  std::uint16_t warm_runs_since_move_ = 0;
  std::uint16_t tolerance_us_ = 0;
  Distance unpaid_move_ = Distance::same;
  std::uint8_t moves_in_a_row_ = 0;
  std::uint8_t moved_samples_ = 0;
  std::uint8_t long_sleeps_ = 0;       // a bit for each of the last three
  std::uint8_t long_after_wakes_ = 0;  // and for each of the last eight
  bool leapt_ = false;
  bool still_cold_ = false;
};

}  // namespace hearth::detail::policy
