// Which waiting fibers go first.
//
// When the states of a worker's fibers together outgrow its cache, the order of arrival is the
// worst there is: each state has been evicted just before its turn. A fiber that has just had its
// turn is warm, though, and if it wakes again soon it can run for a fraction of the cost.
//
// So each *cold start*, which is a run after a long wait in the queue, earns twice the time that it
// lost to the cold cache, and the worker hands that time out as *allowances*. A fiber with an
// allowance goes ahead of the queue until it has spent it. A cold start and its allowance together
// take at most twice what a cold start was last measured to take in order of arrival, and so does a
// round of the queue, apart from runs that are far longer than usual.
#pragma once

#include <algorithm>
#include <utility>

#include "policy/record.hpp"

namespace hearth::detail::policy {

class Allowance {
 public:
  [[nodiscard]] bool is_left() const noexcept { return left_ > Span::zero(); }

 private:
  friend class ColdStarts;

  Span left_{};
  Span cold_run_{};  // until a warm one has been compared with it
};

// A busy worker may have left an event `unseen` for a whole run, which must not turn a short sleep
// into a long one.
constexpr Duration sleep_within(Duration absence, Duration unseen) noexcept {
  constexpr Duration longest_short = tuning::short_sleep - Duration{1};
  return absence - unseen <= longest_short ? std::min(absence, longest_short) : absence;
}

// For a fiber that has woken on its last worker. The runs of a brief one are not all timed, so it
// would never spend its allowance.
inline bool goes_first(const FiberRecord& record, const Allowance& allowance,
                       Duration sleep) noexcept {
  return allowance.is_left() && sleep < tuning::short_sleep && !record.is_brief();
}

// For one that has taken its turn. An allowance is of no use to one that could not go first.
inline bool is_cold_start(const Policy& policy, const FiberRecord& record,
                          Duration waited) noexcept {
  return waited > tuning::cold_after && policy.warm_first && !record.is_brief() &&
         record.short_sleep() != Duration::zero();
}

// How long a cold start takes in order of arrival, which only that order can show. In a longer
// round of the queue the states may leave the last-level cache too. Allowances that followed those
// dearer cold starts would keep the rounds long, where the order of arrival would soon have
// recovered.
//
// So the worker keeps that order for a few rounds: at first, whenever cold starts have become twice
// or half as long, and otherwise now and then.
class Baseline {
 public:
  [[nodiscard]] bool is_being_measured() const noexcept { return age_ < tuning::baseline_rounds; }
  [[nodiscard]] Duration cold_start() const noexcept { return cold_start_; }

  // As a fiber starts cold. A round is over once it comes to one that was not waiting as it began.
  // Short ones count together, or chance would pass for a change.
  void begin(Instant due, Instant now) noexcept {
    if (due < round_began_ || starts_ < tuning::long_memory) return;
    round_began_ = now;
    const Duration mean = std::exchange(total_, {}) / std::exchange(starts_, 0);
    if (is_being_measured()) cold_start_ = mean;
    const bool has_changed = mean > 2 * cold_start_ || cold_start_ > 2 * mean;
    if (++age_ == tuning::baseline_rounds + tuning::long_memory || has_changed) age_ = 0;
  }

  void end(Duration length) noexcept {
    total_ += length;
    ++starts_;
  }

 private:
  Duration cold_start_{};
  int age_ = 0;  // in rounds, since its measurement began
  Instant round_began_;
  Duration total_{};  // of this round's cold starts
  int starts_ = 0;
};

// One worker's. A single fiber starts cold too seldom to learn the cost by itself.
class ColdStarts {
 public:
  // The fiber gets what earlier ones have earned, if that is enough for half a warm run.
  void begin(Allowance& allowance, Instant due, Instant now) noexcept {
    baseline_.begin(due, now);
    allowance = {};
    if (earned_ > (usual_ - loss_in(usual_)) / 2)
      allowance.left_ = to_span(std::exchange(earned_, {}));
  }

  // A fiber that goes first sends by itself, and so may have to wake its receiver. A cold start
  // that loses less than a wake is not worth avoiding. A few fibers still go first then, to show a
  // change.
  void end(Duration length, Allowance& allowance) noexcept {
    const Duration counted = without_outlier(length, usual_);
    usual_ = blend(usual_, counted);
    baseline_.end(counted);
    if (allowance.is_left()) allowance.cold_run_ = to_span(length);
    if (length < tuning::wake_parked || baseline_.is_being_measured()) return;
    const Duration worth = loss_in(usual_) < tuning::wake_parked
                               ? counted / tuning::long_memory
                               : std::min(2 * loss_in(counted), counted);
    earned_ += std::min(worth, std::max((2 * baseline_.cold_start()) - usual_, Duration::zero()));
  }

  // For any other run of a fiber that has an allowance. Later ones pay for what it overspends, but
  // not for the whole of a rare long run.
  void spend(Duration length, Allowance& allowance) noexcept {
    allowance.left_ -= to_span(length);
    if (!allowance.is_left())
      earned_ -= without_outlier(-std::exchange(allowance.left_, {}), usual_);
    // A run far shorter than the cold one may not have reached the fiber's state.
    const bool is_telling =
        length > allowance.cold_run_ / tuning::long_memory || !allowance.is_left();
    if (allowance.cold_run_ != Span::zero() && is_telling)
      compare(std::exchange(allowance.cold_run_, {}), length);
  }

 private:
  [[nodiscard]] Duration loss_in(Duration cold_run) const noexcept {
    return cold_run * lost_share_ / full_load;
  }

  // Runs that differ for other reasons cancel out, and one that was interrupted counts for little.
  void compare(Duration cold, Duration warm) noexcept {
    comparisons_ = std::min(comparisons_ + 1, tuning::long_memory);
    lost_share_ += (load_of(cold - warm, std::max(cold, warm)) - lost_share_) / comparisons_;
  }

  Span usual_{};         // the length of a cold start
  Load lost_share_ = 0;  // of that, against the same fiber's next run
  int comparisons_ = 0;
  Duration earned_{};
  Baseline baseline_;
};

}  // namespace hearth::detail::policy
