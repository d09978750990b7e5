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

constexpr Load with_margin(Load load) noexcept {
  return static_cast<Load>(load * tuning::clear_ratio);
}

// Whether moving a fiber would leave the two workers closer, with a margin against moving it back.
constexpr bool evens_load(Load from, Load to, Load fiber) noexcept {
  return to + with_margin(fiber) < from;
}

// An average after `elapsed` more time at the level `sample`.
constexpr Load blend_load(Load average, Load sample, Duration elapsed) noexcept {
  const auto periods = elapsed / tuning::tick;
  if (periods >= tuning::long_memory) return sample;
  for (int i = 0; i < periods; ++i) average += (sample - average) / tuning::memory;
  return average;
}

// A worker that is parked or in one long run does not update its average, so its readers do.
template <class CountRunnable>
constexpr Load bring_up_to_date(Load average, Duration age, CountRunnable runnable) noexcept {
  if (age < tuning::stuck_after) return average;
  return blend_load(average, load_of(Duration{runnable()}, Duration{1}), age - tuning::tick);
}

// Adds up a worker's demand, and folds it into the average once a tick.
class LoadMeter {
 public:
  void add(Duration demand) noexcept { demand_ += demand; }

  [[nodiscard]] bool due(Instant now) const noexcept { return now - since_ >= tuning::tick; }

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
