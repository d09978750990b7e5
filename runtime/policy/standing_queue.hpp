// Telling a queue that stands from a burst, or from the luck of random arrivals.
#pragma once

#include <algorithm>
#include <chrono>
#include <utility>

#include "policy/tuning.hpp"

namespace hearth::detail::policy {

using Seconds = std::chrono::duration<double>;

// CoDel asks that no wait in an interval be short. With a queue for each worker, some always are.
// So time counts for the queue while long waits keep coming, and otherwise three times against it.
class StandingQueue {
 public:
  // For each arrival, with its wait as a multiple of the tolerated one. The waits in a burst go on
  // rising until it has gone, so only the queue's length tells that it is draining. `pace` is
  // how often a busy worker is sure to ask.
  bool stands(Instant now, double wait, double length, Seconds pace) noexcept {
    const Seconds gap = now - std::exchange(last_at_, now);
    const bool keeps_coming =
        std::min(std::exchange(last_, wait), wait) > 1 || now - long_at_ < pace;
    if (wait > 1) long_at_ = now;
    time_ += keeps_coming ? gap : -3 * gap;
    if (time_ < Seconds::zero()) forget();
    weight_ += wait;
    longest_ = std::max(length, longest_ * (1 - (gap / tuning::longest_burst)));
    return time_ >= tuning::standing_time && weight_ >= tuning::standing_weight && wait > 1 &&
           length >= 0.9 * longest_;
  }

  void forget() noexcept {
    time_ = {};
    weight_ = longest_ = 0;
  }

 private:
  Instant last_at_;
  Instant long_at_;
  double last_ = 0;
  Seconds time_{};
  double weight_ = 0;
  double longest_ = 0;  // lately
};

}  // namespace hearth::detail::policy
