// Which LLC a group of fibers prefers.
#pragma once

#include <algorithm>
#include <cmath>
#include <hearth/detail/time.hpp>
#include <hearth/policy.hpp>
#include <utility>
#include <vector>

#include "policy/load.hpp"
#include "policy/view.hpp"

namespace hearth::detail::policy {

// Whether a group's preference counts at this wakeup. Under `balance` a worker gathers one fiber a
// balance period, which is too slow to pile a group onto an LLC before its load shows.
constexpr bool gathers_at_wakeup(const Policy& policy, bool balance_is_due) noexcept {
  return policy.groups == Policy::Groups::wakeup ||
         (policy.groups == Policy::Groups::balance && balance_is_due);
}

// A preference that was last confirmed at `reviewed` has lapsed if no member has run since.
constexpr bool group_went_idle(Instant reviewed, Instant now) noexcept {
  return now - reviewed >= tuning::group_idle;
}

class GroupRecord {
 public:
  explicit GroupRecord(unsigned llcs) : run_time_(llcs) {}

  void add(LlcId llc, Duration run, Duration demand) noexcept {
    run_time_[index(llc)] += static_cast<double>(run.count());
    meter_.add(demand);
  }

  // The LLC to prefer from now on, if any.
  template <View V>
  LlcId review(const V& view) noexcept {
    const Instant now = view.now();
    const Duration elapsed = now - std::exchange(reviewed_, now);
    load_ = meter_.fold(load_, now);
    if (elapsed >= tuning::group_idle) holder_ = no_llc;
    const auto best = std::ranges::max_element(run_time_);
    if (*best > (holder_ == no_llc ? 0 : tuning::group_challenge * run_time_[index(holder_)])) {
      holder_ = static_cast<LlcId>(best - run_time_.begin());
    }
    const double decay =
        std::exp2(-std::chrono::duration<double>{elapsed} / tuning::group_half_life);
    for (double& time : run_time_) time *= decay;
    return holder_ != no_llc && has_room(view) ? holder_ : no_llc;
  }

 private:
  template <View V>
  [[nodiscard]] bool has_room(const V& view) const noexcept {
    const Llc& llc = view.topology().llc(holder_);
    const auto capacity = static_cast<Load>(llc.workers.size()) * full_load;
    Load busy = 0;
    for (unsigned w = llc.workers.begin; w < llc.workers.end; ++w) {
      busy += std::min(full_load, view.load(static_cast<WorkerId>(w)));
    }
    const Load limit = capacity / 4 * (tuning::group_quarters - (llc.has_smt ? 1 : 0));
    return busy <= limit && load_ <= limit;
  }

  std::vector<double> run_time_;  // in nanoseconds, decayed
  LoadMeter meter_;
  Load load_ = 0;
  Instant reviewed_;
  LlcId holder_ = no_llc;
};

}  // namespace hearth::detail::policy
