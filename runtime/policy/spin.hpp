// Whether an idle worker spins or parks.
#pragma once

#include <algorithm>
#include <hearth/policy.hpp>
#include <utility>

#include "policy/reservation.hpp"
#include "policy/tuning.hpp"

namespace hearth::detail::policy {

// One idle spell that is over.
struct Idleness {
  Duration length;
  Duration busy_before;  // since the spell before it
  bool parked = false;
  bool ended_by_traffic = false;  // on the worker's own sockets
};

// A worker spins for a fiber that it expects back, and for other workers' fibers if they come
// often. Traffic may come as often with the CPU mostly idle, so it is worth a spin only if that
// adds little to the CPU time.
class SpinRecord {
 public:
  // How long to spin in a new idle spell. `expected` is the short-sleep average of the fiber that
  // has just left, or zero.
  Duration begin(const Policy& policy, Duration expected, bool shares_cpu) noexcept {
    long_spin_ = false;
    if (!policy.spin || shares_cpu) return Duration::zero();
    const bool expects_fiber = expected != Duration::zero() && expected <= tuning::spin_cap;
    if (!expects_fiber) {
      const bool is_mostly_idle = usual_spell_ * tuning::busy_for_traffic > usual_busy_;
      if (serves_traffic_ && is_mostly_idle && has(policy, Rule::traffic_spin)) return {};
      if (usual_spell_ > tuning::spin_cap) return tuning::spin_floor;
    }
    if (spells_to_skip_ > 0 && has(policy, Rule::spin_backoff)) {
      --spells_to_skip_;
      return tuning::spin_floor;
    }
    long_spin_ = true;
    return tuning::spin_cap;
  }

  // Spins that keep failing although spells are short mean that the spinning itself is in the way:
  // the waker needs this CPU. Each failure in a row therefore doubles a pause.
  void end(const Idleness& spell) noexcept {
    usual_spell_ += (std::min(spell.length, 4 * tuning::spin_cap) - usual_spell_) / tuning::memory;
    usual_busy_ +=
        (std::min(spell.busy_before, 4 * tuning::spin_cap) - usual_busy_) / tuning::memory;
    serves_traffic_ = spell.ended_by_traffic;
    if (!long_spin_) return;
    failures_ = spell.parked ? std::min(failures_ + 1, tuning::spin_backoff_limit + 1) : 0;
    spells_to_skip_ = failures_ < 2 ? 0 : 1U << (failures_ - 1);
  }

  [[nodiscard]] Duration usual_spell() const noexcept { return usual_spell_; }

 private:
  Duration usual_spell_{};
  Duration usual_busy_{};
  unsigned failures_ = 0;
  unsigned spells_to_skip_ = 0;
  bool long_spin_ = false;
  bool serves_traffic_ = false;
};

// Whether something else wants a worker's CPU: it then gets less CPU time than it is awake for.
class Rivalry {
 public:
  [[nodiscard]] bool shares_cpu(Instant now) const noexcept { return now < shared_until_; }

  // Whether it has for some time had far less of the CPU than it wanted.
  [[nodiscard]] bool is_crowded_out(Instant now) const noexcept {
    return shares_cpu(now) && shortfall_ > tuning::longest_loss;
  }

  [[nodiscard]] bool is_due(Instant now) const noexcept {
    return now - since_ - parked_ >= tuning::rivalry_period;
  }

  void add_parked(Duration length) noexcept { parked_ += length; }

  // Returns whether the CPU was shared since the last. One loss alone is most likely a passing
  // daemon or the hypervisor. `visitors`.
  bool sample(Instant now, Duration cpu_time) noexcept {
    const Duration parked = std::exchange(parked_, {});
    const Duration awake = now - since_ - parked;
    const Duration ran = cpu_time - std::exchange(cpu_time_, cpu_time);
    const Duration lost = awake - ran;
    const Instant began = std::exchange(since_, now);
    if (began == Instant{}) return false;
    shortfall_ += std::min(lost, tuning::longest_loss) - (ran * 3 / 2) - parked;
    shortfall_ = std::clamp(shortfall_, Duration::zero(), 2 * tuning::longest_loss);
    if (lost <= awake / tuning::rival_share) return false;
    if (began >= std::exchange(suspect_until_, now + tuning::rivalry_memory)) return false;
    shared_until_ = suspect_until_;
    return true;
  }

 private:
  Instant since_;
  Instant suspect_until_;
  Instant shared_until_;
  Duration parked_{};
  Duration cpu_time_{};
  Duration shortfall_{};  // which grows beside two busy rivals, and shrinks beside one
};

// When to end a park in time for a timer, or `now` if it is too near to park at all.
constexpr Instant wake_time_for(const Policy& policy, Instant due, Instant now) noexcept {
  if (due == never || !policy.spin || !has(policy, Rule::timer_lead)) return due;
  return due - now <= tuning::timer_lead + tuning::wake_parked ? now : due - tuning::timer_lead;
}

// A parked worker must wake to end its reservation, which costs more than a small stake. A policy
// that does not weigh the costs of moves keeps it regardless.
inline bool keeps_while_parked(const Policy& policy, const Reservation& reservation) noexcept {
  return !policy.wait_warm || policy.reservation == Policy::Reservation::strict ||
         reservation.stake > tuning::wake_parked;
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
