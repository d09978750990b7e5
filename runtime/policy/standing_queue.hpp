// Telling a queue that stands from a burst, or from the luck of random arrivals.
#pragma once

#include <algorithm>
#include <chrono>
#include <utility>

#include "policy/tuning.hpp"

namespace hearth::detail::policy {

using Seconds = std::chrono::duration<double>;

// CoDel asks that no wait in an interval be short. With a queue for each worker, and arrivals that
// are taken in batches, some always are. So time with short waits here takes back three times as
// much time with long ones.
class StandingQueue {
 public:
  // For each arrival, with its wait as a multiple of the tolerated one.
  bool stands(Instant now, double wait) noexcept {
    const Seconds gap = now - std::exchange(last_at_, now);
    time_ += std::min(std::exchange(last_, wait), wait) > 1 ? gap : -3 * gap;
    if (time_ < Seconds::zero()) forget();
    weight_ += wait;
    ++arrivals_;
    const bool is_draining = wait < 0.9 * weight_ / arrivals_;
    return time_ >= tuning::standing_time && weight_ >= tuning::standing_weight && wait > 1 &&
           !is_draining;
  }

  void forget() noexcept {
    time_ = {};
    weight_ = arrivals_ = 0;
  }

 private:
  Instant last_at_;
  double last_ = 0;
  Seconds time_{};
  double weight_ = 0;
  double arrivals_ = 0;
};

}  // namespace hearth::detail::policy
