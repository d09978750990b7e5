// Whether an idle worker spins or parks.
#pragma once

#include <algorithm>
#include <hearth/policy.hpp>
#include <utility>

#include "policy/move_cost.hpp"
#include "policy/rules.hpp"

namespace hearth::detail::policy {

// One idle spell that is over.
struct Idleness {
  Duration length;
  Duration busy_before;           // since the spell before it
  bool ended_by_traffic = false;  // on the worker's own sockets
};

// A worker spins for a fiber that it expects back, and for other workers' fibers if they come
// often. Traffic may come as often with the CPU mostly idle, so it is worth a spin only if that
// adds little to the CPU time.
class SpinRecord {
 public:
  // How long to spin in a new idle spell. `expected` is the short-sleep average of the fiber that
  // has just left, or zero.
  [[nodiscard]] Duration begin(const Policy& policy, Duration expected,
                               bool shares_cpu) const noexcept {
    if (!policy.spin || shares_cpu) return Duration::zero();
    if (expected != Duration::zero() && expected <= tuning::slowest_wake)
      return tuning::slowest_wake;
    const bool is_mostly_idle = usual_spell_ * tuning::busy_for_traffic > usual_busy_;
    if (serves_traffic_ && is_mostly_idle && has(policy, Rule::traffic_spin)) return {};
    return usual_spell_ <= tuning::slowest_wake ? tuning::slowest_wake : Duration::zero();
  }

  void end(const Idleness& spell) noexcept {
    constexpr Duration longest = tuning::outlier_factor * tuning::slowest_wake;
    usual_spell_ = blend(usual_spell_, std::min(spell.length, longest));
    usual_busy_ = blend(usual_busy_, std::min(spell.busy_before, longest));
    serves_traffic_ = spell.ended_by_traffic;
  }

  [[nodiscard]] Duration usual_spell() const noexcept { return usual_spell_; }

 private:
  Span usual_spell_{};
  Span usual_busy_{};
  bool serves_traffic_ = false;
};

// Whether something else wants a worker's CPU: it then gets less CPU time than it is awake for.
class Contention {
 public:
  [[nodiscard]] Instant shared_until() const noexcept { return shared_until_; }

  // Whether it has for some time had far less of the CPU than it wanted. One loss is never enough.
  [[nodiscard]] bool is_crowded_out(Instant now) const noexcept {
    return now < shared_until_ && shortfall_ > tuning::contention_memory;
  }

  [[nodiscard]] bool is_due(Instant now) const noexcept {
    return now - since_ - parked_ >= tuning::contention_period;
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
    const auto beside_one_rival = std::chrono::duration_cast<Duration>(ran * tuning::clear_ratio);
    shortfall_ += std::min(lost, tuning::contention_memory) - beside_one_rival - parked;
    shortfall_ = std::clamp(shortfall_, Duration::zero(), 2 * tuning::contention_memory);
    if (lost <= awake / tuning::contention_share) return false;
    if (began >= std::exchange(suspect_until_, now + tuning::contention_memory)) return false;
    shared_until_ = suspect_until_;
    return true;
  }

 private:
  Instant since_;
  Instant suspect_until_;
  Instant shared_until_;
  Duration parked_{};
  Duration cpu_time_{};
  Duration shortfall_{};  // which grows beside two busy threads, and shrinks beside one
};

// Whether that time is too near to park until then.
constexpr bool is_worth_spinning_for(const Policy& policy, Instant due, Instant now) noexcept {
  return due <= now || (policy.spin && due - now <= 2 * tuning::wake_parked);
}

}  // namespace hearth::detail::policy
