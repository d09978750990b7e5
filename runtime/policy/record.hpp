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

constexpr Duration scale_by(Distance distance, Duration cost_within_llc) noexcept {
  return cost_within_llc * tuning::move_quarters[index(distance)] / 4;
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
    return scale_by(distance, cost_);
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
  [[nodiscard]] Duration expected_sleep() const noexcept {
    return sleeps_.any_of_last(tuning::sleeps_remembered) ? Span::zero() : sleep_;
  }

  void note_sleep(Duration sleep) noexcept {
    sleeps_.add(sleep > tuning::too_long_to_spin);
    sleep_ = sleep < tuning::short_sleep ? blend(sleep_, sleep) : sleep_ / 2;
  }

  // A long one with none shortly before it may be an interrupt, which must not part a pair.
  // `producer-consumer`.
  void note_run_after_wake(Duration length) noexcept {
    const bool is_long = length > tuning::about_to_block;
    if (is_long && !after_wakes_.any_of_last(tuning::memory)) length = tuning::about_to_block;
    after_wakes_.add(is_long);
    after_wake_ = blend(after_wake_, without_outlier(length, after_wake_), tuning::quick_memory);
  }

  void note_run(const Run& run) noexcept {
    note_load(run);
    // The first run builds the fiber's state, and says nothing of what moving it would cost.
    // `tcp-rr`.
    if (run_ == Span::zero()) {
      run_ = std::max(Span{1}, to_span(run.length));
      return;
    }
    const Duration length = without_outlier(run.length, run_);
    run_ = blend(run_, length);
    // A run far shorter than usual did not reach the fiber's state, so the next one pays for the
    // move. `staged`.
    unpaid_move_ = std::max(unpaid_move_, run.moved);
    if (length < run_ / tuning::trivial_run) return;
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
  static constexpr Span blend(Span average, Duration sample, int memory = tuning::memory) noexcept {
    return average + ((to_span(sample) - average) / memory);
  }

  void note_load(const Run& run) noexcept {
    demand_ = blend(demand_, run.length + run.waited);
    cycle_ = blend(cycle_, run.length + run.waited + run.absent);
    waited_ = blend(waited_, run.waited);
    load_ = static_cast<std::int16_t>(std::min(full_load, load_of(demand_, cycle_)));
  }

  void note_warm_run(Duration length) noexcept {
    warm_ = std::max(Span{1}, warm_ != Span::zero() ? blend(warm_, length) : to_span(length));
    if (warm_runs_since_move_ < tuning::rarest_probe) ++warm_runs_since_move_;
  }

  // Averaging the excess, not the moved run itself, keeps it true when the fiber's work changes.
  void note_moved_run(const Run& run, Distance moved) noexcept {
    warm_runs_since_move_ = 0;
    if (warm_ == Span::zero()) return;
    const Duration sample =
        std::min((run.length - warm_) * 4 / tuning::move_quarters[index(moved)], run.refill);
    // A cost that is too high stops the moves that would correct it, so a leap must come twice.
    // `compute`.
    const Span earlier = std::exchange(leap_, Span::zero());
    if (sample <= (2 * excess_) + (warm_ / 4)) {
      excess_ = to_span(excess_ + ((sample - excess_) / tuning::quick_memory));
    } else if (earlier == Span::zero()) {
      leap_ = to_span(sample);
    } else {
      excess_ = std::min(earlier, to_span(sample));
    }
  }

  // Each missing kind of sample is answered with the guess that will produce one. `hog`. The more
  // a move costs, the more seldom the fiber makes one to renew the figure. `warm`.
  [[nodiscard]] Duration estimate_cost() const noexcept {
    if (warm_ == Span::zero()) return 2 * Duration{run_};
    const auto runs_lost = static_cast<unsigned>(std::max(excess_ / warm_, 1));
    const bool probes = warm_runs_since_move_ / tuning::probe_rarity >= runs_lost ||
                        warm_runs_since_move_ == tuning::rarest_probe;
    return probes ? Span::zero() : excess_;
  }

  std::int16_t load_ = 0;
  Span sleep_{};
  Span run_{};
  Span after_wake_{};
  Span cost_{};
  Span warm_{};    // a run that did not follow a move
  Span excess_{};  // over that, of one that did
  Span leap_{};    // a far larger excess, seen once
  Span demand_{};
  Span cycle_{};
  Span waited_{};
  std::uint16_t warm_runs_since_move_ = 0;
  std::uint16_t tolerance_us_ = 0;
  Distance unpaid_move_ = Distance::same;
  History sleeps_;
  History after_wakes_;
};

}  // namespace hearth::detail::policy
