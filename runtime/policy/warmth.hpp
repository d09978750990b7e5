// Which waiting fibers go first.
//
// When the states of a worker's fibers together outgrow its cache, the order of arrival is the
// worst there is: each state has been evicted just before its turn. A fiber that has just had its
// turn is warm, though, and if it wakes again soon it can run for a fraction of the cost.
//
// So each *cold start*, which is a run after a long wait in the queue, earns the time that it lost
// to the cold cache, and the worker hands that time out as *allowances*. A fiber with an allowance
// goes ahead of the queue until it has spent it. Nothing else is spent, and a run cannot lose more
// than its length, so the runs of one round of the queue take at most twice as long.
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

// For a fiber that has woken on its last worker after that long. The runs of a brief one are not
// all timed, so it would never spend its allowance.
inline bool goes_first(const FiberRecord& record, const Allowance& allowance,
                       Duration absence) noexcept {
  return allowance.is_left() && absence < tuning::short_sleep && !record.is_brief();
}

// For one that has taken its turn. An allowance is of no use to one that never sleeps briefly.
inline bool is_cold_start(const Policy& policy, const FiberRecord& record,
                          Duration waited) noexcept {
  return waited > tuning::cold_after && policy.warm_first &&
         record.short_sleep() != Duration::zero();
}

// One worker's. A single fiber starts cold too seldom to learn the cost by itself.
class ColdStarts {
 public:
  // The fiber gets what earlier ones have earned, if that is enough for a run.
  void begin(Allowance& allowance) noexcept {
    allowance = {};
    if (earned_ > (cold_run_ - loss_) / 2) allowance.left_ = to_span(std::exchange(earned_, {}));
  }

  // A fiber that goes first sends by itself, and so may have to wake its receiver. A cold start
  // that loses less than a wake is not worth avoiding. A few fibers still go first then, to show a
  // change.
  void end(Duration length, Allowance& allowance) noexcept {
    if (allowance.is_left()) allowance.cold_run_ = to_span(length);
    if (length < tuning::wake_parked) return;
    const Duration counted = without_outlier(length, cold_run_);
    earned_ += loss_ < tuning::wake_parked ? counted / tuning::cold_start_memory
                                           : counted * loss_.count() / cold_run_.count();
  }

  // For any other run of a fiber that has an allowance. Later ones pay for what it overspends.
  void spend(Duration length, Allowance& allowance) noexcept {
    allowance.left_ -= to_span(length);
    if (!allowance.is_left()) earned_ += std::exchange(allowance.left_, {});
    // A run far shorter than the cold one may not have reached the fiber's state.
    const bool is_telling = length > allowance.cold_run_ / tuning::memory || !allowance.is_left();
    if (allowance.cold_run_ != Span::zero() && is_telling)
      compare(std::exchange(allowance.cold_run_, {}), length);
  }

 private:
  void compare(Duration cold, Duration warm) noexcept {
    const Span counted = to_span(without_outlier(cold, cold_run_));
    const Span loss = counted - to_span(without_outlier(warm, cold_run_));
    cold_run_ += (counted - cold_run_) / tuning::cold_start_memory;
    loss_ += (loss - loss_) / tuning::cold_start_memory;
  }

  Span cold_run_{};  // on average, as is the next
  Span loss_{};      // by which it exceeds the same fiber's next run
  Duration earned_{};
};

}  // namespace hearth::detail::policy
