// Keeping an idle worker for the fiber that has just left it.
#pragma once

#include <algorithm>
#include <cstdint>
#include <hearth/detail/time.hpp>
#include <hearth/policy.hpp>
#include <utility>

#include "policy/record.hpp"

namespace hearth::detail::policy {

// Tells fibers apart. It is only ever compared.
enum class FiberKey : std::uintptr_t { none };

struct Reservation {
  [[nodiscard]] bool holds(Instant now) const noexcept { return now < until; }

  Instant until{};
  FiberKey owner = FiberKey::none;
  Duration move_cost{};  // what the owner loses if it has to move
};

enum class Outcome : std::uint8_t { none, honoured, expired, overridden };

// One worker's reservation. Each that is made gets exactly one outcome.
class ReservationBook {
 public:
  [[nodiscard]] const Reservation& current() const noexcept { return current_; }
  [[nodiscard]] bool is_open() const noexcept { return current_.owner != FiberKey::none; }

  // `fiber` has left the worker with nothing to run. Returns whether it now holds it.
  bool reserve(const Policy& policy, FiberKey fiber, const FiberRecord& record,
               Instant now) noexcept {
    const Instant until = now + record.short_sleep();
    if (policy.reservation == Policy::Reservation::off || until <= std::max(now, current_.until)) {
      return false;
    }
    current_ = {until, fiber, record.move_cost()};
    undecided_ = true;
    return true;
  }

  // The worker is about to run `fiber`, which became runnable at `due`. A visitor does not end the
  // window: the worker is still the owner's once the visitor has gone.
  Outcome admit(FiberKey fiber, Instant due, Instant now) noexcept {
    if (fiber == current_.owner && current_.holds(due)) return decide(Outcome::honoured);
    return decide(current_.holds(now) ? Outcome::overridden : Outcome::expired);
  }

  Outcome lapse(Instant now) noexcept {
    return current_.holds(now) ? Outcome::none : decide(Outcome::expired);
  }

 private:
  Outcome decide(Outcome outcome) noexcept {
    if (outcome != Outcome::overridden) current_ = {};
    return std::exchange(undecided_, false) ? outcome : Outcome::none;
  }

  Reservation current_;
  bool undecided_ = false;
};

}  // namespace hearth::detail::policy
