// Load: the time spent running or waiting to run, as a share of one worker's time.
#pragma once

#include <algorithm>
#include <cstdint>
#include <hearth/detail/time.hpp>

#include "policy/tuning.hpp"

namespace hearth::detail::policy {

// In 1/1024ths. A fiber's is at most full_load; a worker's is the sum over its fibers.
using Load = std::int32_t;

inline constexpr Load full_load = 1024;

constexpr Load load_of(Duration demand, Duration over) noexcept {
  constexpr std::int64_t most_fibers = 1 << 16;  // keeps sums of loads within their type
  if (over <= Duration::zero()) return 0;
  const double share = static_cast<double>(demand.count()) / static_cast<double>(over.count());
  return static_cast<Load>(std::min<double>(share, most_fibers) * full_load);
}

// What it means to a worker to have a fiber, in two bytes that a thief can be shown.
class Burden {
 public:
  Burden() = default;  // of a fiber that only its patience lets go
  constexpr Burden(Load load, Duration tolerance) noexcept
      : load_{static_cast<std::uint8_t>((std::min(load, full_load) + (load_unit / 2)) / load_unit)},
        tolerance_{static_cast<std::uint8_t>(
            tolerance < tuning::load_period ? 1 + (tolerance / tolerance_unit) : 0)} {}

  [[nodiscard]] constexpr Load load() const noexcept { return load_ * load_unit; }

  // How long another worker must have been idle for this fiber to have waited, meanwhile, as long
  // as a move there would have taken. It is the maximum if the fiber seldom waits. `hog`.
  [[nodiscard]] constexpr Duration tolerance() const noexcept {
    return tolerance_ == 0 ? Duration::max() : tolerance_ * tolerance_unit;
  }

 private:
  static constexpr Load load_unit = full_load / 128;
  static constexpr Duration tolerance_unit = tuning::load_period / 250;

  std::uint8_t load_ = 0;
  std::uint8_t tolerance_ = 0;
};

// Whether moving a fiber would leave the two workers closer, with a margin against moving it back.
constexpr bool evens_load(Load from, Load to, Load fiber) noexcept {
  return fiber > 0 && to + (fiber * tuning::balance_margin_halves / 2) < from;
}

// An average after `elapsed` more time at the level `sample`.
constexpr Load blend_load(Load average, Load sample, Duration elapsed) noexcept {
  constexpr int forgotten = 24;  // periods after which nothing of the old value is left
  const auto periods = elapsed / tuning::load_period;
  if (periods >= forgotten) return sample;
  for (int i = 0; i < periods; ++i) average += (sample - average) / tuning::load_memory;
  return average;
}

// A worker that is parked or in one long run does not update its average, so its readers do.
template <class CountRunnable>
constexpr Load bring_up_to_date(Load average, Duration age, CountRunnable runnable) noexcept {
  if (age < 2 * tuning::load_period) return average;
  return blend_load(average, load_of(Duration{runnable()}, Duration{1}), age - tuning::load_period);
}

// Adds up a worker's demand, and folds it into the average once a period.
class LoadMeter {
 public:
  void add(Duration demand) noexcept { demand_ += demand; }

  [[nodiscard]] bool due(Instant now) const noexcept { return now - since_ >= tuning::load_period; }

  Load fold(Load average, Instant now) noexcept {
    const Load blended = blend_load(average, load_of(demand_, now - since_), now - since_);
    demand_ = {};
    since_ = now;
    return blended;
  }

 private:
  Duration demand_{};
  Instant since_;
};

}  // namespace hearth::detail::policy
