// Whether an idle worker spins or parks.
#pragma once

#include <algorithm>
#include <hearth/policy.hpp>

#include "policy/reservation.hpp"
#include "policy/tuning.hpp"

namespace hearth::detail::policy {

class SpinRecord {
 public:
  // How long to spin in a new idle spell. `expected` is the short-sleep average of the fiber that
  // has just left, or zero.
  Duration begin(const Policy& policy, Duration expected) noexcept {
    long_spin_ = false;
    if (!policy.spin) return Duration::zero();
    if (expected == Duration::zero() || expected > usual_spell_) expected = usual_spell_;
    if (expected > tuning::spin_cap) return tuning::spin_floor;
    if (spells_to_skip_ > 0) {
      --spells_to_skip_;
      return tuning::spin_floor;
    }
    long_spin_ = true;
    return tuning::spin_cap;
  }

  // Spins that keep failing although spells are short mean that the spinning itself is in the way:
  // the waker needs this CPU. Each failure in a row therefore doubles a pause.
  void end(Duration spell, bool parked) noexcept {
    usual_spell_ += (std::min(spell, 4 * tuning::spin_cap) - usual_spell_) / tuning::memory;
    if (!long_spin_) return;
    failures_ = parked ? std::min(failures_ + 1, tuning::spin_backoff_limit + 1) : 0;
    spells_to_skip_ = failures_ < 2 ? 0 : 1U << (failures_ - 1);
  }

 private:
  Duration usual_spell_{};
  unsigned failures_ = 0;
  unsigned spells_to_skip_ = 0;
  bool long_spin_ = false;
};

// When to end a park in time for a timer, or `now` if it is too near to park at all.
constexpr Instant wake_time_for(const Policy& policy, Instant due, Instant now) noexcept {
  if (due == never || !policy.spin) return due;
  return due - now <= tuning::timer_lead + tuning::wake_parked ? now : due - tuning::timer_lead;
}

// When a parking worker must wake for its own sake. A reserved one wakes to withdraw its
// reservation, so that searches can trust the bitmap, unless its timer follows closely and no fiber
// is held back.
inline Instant own_alarm(const Policy& policy, Instant timer, const Reservation& reservation,
                         bool holds_fibers_back, Instant now) noexcept {
  const Instant alarm = wake_time_for(policy, timer, now);
  const bool window_matters = reservation.holds(now) &&
                              (holds_fibers_back || timer - reservation.until >= tuning::spin_cap);
  return window_matters ? std::min(alarm, reservation.until) : alarm;
}

}  // namespace hearth::detail::policy
