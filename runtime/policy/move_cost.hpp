// Learning what a move costs, from how much longer work takes after one.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <hearth/detail/time.hpp>
#include <utility>

#include "policy/rules.hpp"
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

constexpr Span blend(Span average, Duration sample, int memory = tuning::memory) noexcept {
  return average + ((to_span(sample) - average) / memory);
}

// Of a fiber's runs, or of the whole lives of a kind of fiber.
class MoveCost {
 public:
  // `usual` is the average of all such work, and `refill` the most that a move can cost.
  void note(Duration length, Distance moved, Duration usual, Duration refill,
            const Policy& policy = {}) noexcept {
    if (moved <= Distance::l2) {  // too slight a move to measure a real one by
      note_warm(has(policy, Rule::outliers) ? without_outlier(length, usual) : length);
    } else {
      note_moved(length, moved, refill);
    }
  }

  // Each missing kind of sample is answered with the guess that will produce one.
  [[nodiscard]] Duration estimate(Duration usual, Duration refill,
                                  const Policy& policy = {}) const noexcept {
    const bool guesses = warm_ == Span::zero() && has(policy, Rule::first_guess);
    const Duration cost = std::min(guesses ? 2 * usual : Duration{excess_}, refill);
    const bool is_negligible = cost < usual / tuning::negligible_move;
    return is_negligible && has(policy, Rule::negligible_cost) ? Duration::zero() : cost;
  }

 private:
  void note_warm(Duration length) noexcept {
    warm_ = std::max(Span{1}, warm_ != Span::zero() ? blend(warm_, length) : to_span(length));
  }

  // Averaging the excess, not the moved run itself, keeps it true when the work changes.
  void note_moved(Duration length, Distance moved, Duration refill) noexcept {
    if (warm_ == Span::zero()) return;
    const Duration excess = (length - warm_) * 4 / tuning::move_quarters[index(moved)];
    const Duration sample = std::min(without_outlier(excess, warm_ + excess_), refill);
    excess_ = to_span(excess_ + ((sample - excess_) / tuning::quick_memory));
  }

  Span warm_{};    // work that did not follow a move
  Span excess_{};  // over that, of work that did
};

}  // namespace hearth::detail::policy
