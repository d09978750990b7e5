// Sharing one worker: priorities and the minimum run.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <hearth/options.hpp>
#include <hearth/policy.hpp>

#include "policy/tuning.hpp"

namespace hearth::detail::policy {

// Zero for the most urgent.
constexpr unsigned rank(Priority priority) noexcept {
  return static_cast<unsigned>(static_cast<int>(Priority::high) - static_cast<int>(priority));
}

inline constexpr unsigned priority_count = rank(Priority::background) + 1;

// The number of fibers waiting at each rank.
using Waiting = std::array<std::size_t, priority_count>;

constexpr bool waits_above(const Waiting& waiting, Priority priority) noexcept {
  for (unsigned p = 0; p < rank(priority); ++p) {
    if (waiting[p] != 0) return true;
  }
  return false;
}

// Picks the highest priority that waits, except that each is passed over only so many times.
class PriorityPicker {
 public:
  // At least one fiber must be waiting.
  Priority pick(const Waiting& waiting) noexcept {
    constexpr std::array limits{0U, tuning::priority_ratio,
                                tuning::priority_ratio * tuning::priority_ratio};
    unsigned chosen = priority_count;
    for (unsigned p = 0; p < priority_count; ++p) {
      if (waiting[p] != 0 && (chosen == priority_count || passes_[p] >= limits[p])) chosen = p;
    }
    for (unsigned p = 0; p < priority_count; ++p) {
      passes_[p] = p == chosen || waiting[p] == 0 ? 0 : passes_[p] + 1;
    }
    return static_cast<Priority>(static_cast<int>(Priority::high) - static_cast<int>(chosen));
  }

 private:
  std::array<unsigned, priority_count> passes_{};
};

// `runnable` counts the running fiber too.
constexpr Duration min_run(const Policy& policy, std::size_t runnable) noexcept {
  if (policy.min_run == Policy::MinRun::off) return Duration::zero();
  if (policy.min_run == Policy::MinRun::fixed) return tuning::time_slice;
  return std::ranges::lower_bound(tuning::scaled_min_runs, runnable, {}, &tuning::MinRun::runnable)
      ->length;
}

// A fiber that drains a burst would take a handful in each turn of a long queue. It may instead run
// for as long as it has waited, which shares the worker evenly between the burst and the rest.
constexpr Duration draining_run(Duration waited) noexcept {
  return std::min(waited, tuning::longest_draining_run);
}

constexpr bool should_give_way(const Policy& policy, Priority running, Duration ran,
                               const Waiting& waiting) noexcept {
  const std::size_t others = waiting[0] + waiting[1] + waiting[2];
  return others != 0 && (waits_above(waiting, running) || ran >= min_run(policy, others + 1));
}

}  // namespace hearth::detail::policy
