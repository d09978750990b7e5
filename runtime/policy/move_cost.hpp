// Learning what a move costs, from how much longer work takes after one.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>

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

constexpr Duration without_outlier(Duration sample, Duration average) noexcept {
  return std::min(sample, (tuning::outlier_factor * average) + tuning::wake_parked);
}

constexpr Span blend(Span average, Duration sample) noexcept {
  return average + ((to_span(sample) - average) / tuning::memory);
}

// An average of how long some work takes. It is zero only until its first sample.
constexpr Span blend_length(Span average, Duration length) noexcept {
  if (average == Span::zero()) return std::max(Span{1}, to_span(length));
  return blend(average, without_outlier(length, average));
}

// Of a fiber's runs, the whole lives of a kind of fiber, or the visits to a home.
class MoveCost {
 public:
  // How long the work takes when it does not follow a move.
  [[nodiscard]] Duration warm() const noexcept { return warm_; }

  // Within the LLC. It is nothing until there has been a move, so that there will be one. It is
  // bounded, since a figure that chance has made too high prevents the moves that would correct it.
  [[nodiscard]] Duration estimate() const noexcept {
    return std::min<Duration>(excess_, tuning::dearest_move * warm());
  }

  // Averaging the excess of the moved work, and not that work itself, keeps it true when the work
  // changes.
  void note(Duration length, Distance moved) noexcept {
    if (moved <= Distance::l2) {  // too slight a move to measure a real one by
      warm_ = blend_length(warm_, length);
    } else if (warm_ != Span::zero()) {
      const Duration excess = (length - warm_) * 4 / tuning::move_quarters[index(moved)];
      const Duration sample = without_outlier(excess, warm_ + excess_);
      const Duration error = std::min(sample, tuning::longest_refill) - excess_;
      excess_ = to_span(excess_ + (2 * error / tuning::memory));  // each sample costs a move
    }
  }

 private:
  Span warm_{};
  Span excess_{};
};

}  // namespace hearth::detail::policy
