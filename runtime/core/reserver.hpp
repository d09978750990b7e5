// Carries out policy/reservation.hpp for one worker, and shows its reservation to the others.
#pragma once

#include "core/shared.hpp"

namespace hearth::detail::core {

template <Host H>
class Reserver {
 public:
  Reserver(H& host, Shared<H>& shared, WorkerId id) noexcept
      : host_{host},
        idle_set_{shared.idle_set},
        remote_{shared.remote(id)},
        seat_{shared.topology.seat(id)} {}

  [[nodiscard]] const policy::Reservation& current() const noexcept { return book_.current(); }

  // How soon the fiber that last left the worker idle should be back, or zero.
  [[nodiscard]] Duration expected_return() const noexcept { return expected_return_; }
  void expect_nobody() noexcept { expected_return_ = {}; }

  // A home of this worker's has been visited, and expects its next visit after `gap`.
  void note_visit(policy::FiberKey home, Duration gap, Duration stake) noexcept {
    visited_ = {home, gap, stake};
  }

  // The worker has nothing to run.
  void reserve_for_home(const Policy& policy, Instant now) noexcept {
    const policy::Claim claim = std::exchange(visited_, {});
    if (claim.owner == policy::FiberKey::none || claim.absence == Duration::zero()) return;
    if (expected_return_ == Duration::zero() || claim.absence < expected_return_) {
      expected_return_ = claim.absence;
    }
    open(policy, claim, nullptr, now);
  }

  // `fiber` has blocked, and left the worker with nothing to run.
  [[gnu::noinline]] void reserve(const Policy& policy, const H::Fiber& fiber,
                                 Instant now) noexcept {
    expected_return_ = fiber.record.expected_sleep(policy);
    open(policy, policy::claim_of(fiber.key(), fiber.record), &fiber, now);
  }

  // `fiber` is about to run.
  void admit(const H::Fiber& fiber, Instant now) noexcept {
    if (!book_.is_open()) return;
    const bool is_for_its_home = policy::key_of(fiber.home) == current().owner;
    publish(book_.admit(is_for_its_home ? current().owner : fiber.key(), fiber.due, now), now);
  }

  void lapse(Instant now) noexcept {
    if (book_.is_open() && !current().holds(now)) publish(book_.lapse(now), now);
  }

  void give_up(Instant now) noexcept {
    if (book_.is_open()) publish(book_.lapse(current().until), now);
  }

 private:
  void open(const Policy& policy, const policy::Claim& claim, const H::Fiber* fiber,
            Instant now) noexcept {
    if (!book_.reserve(policy, claim, now)) return;
    remote_.counters.add(Count::reservations_made);
    if (host_.is_tracing()) {
      host_.trace({TraceEvent::Kind::reservation, unknown_fiber, now, current().until}, fiber);
    }
    publish(policy::Outcome::none, now);
  }

  [[gnu::noinline]] void publish(policy::Outcome outcome, Instant now) noexcept {
    remote_.reserved_until.set(current().until);
    remote_.reserved_for.set(current().owner);
    remote_.reserved_stake.set(current().stake);
    if (std::exchange(is_listed_, book_.is_open()) != book_.is_open()) {
      idle_set_.set_reserved(seat_, is_listed_);
    }
    if (outcome == policy::Outcome::none) return;
    remote_.counters.add(count_of(outcome));
    if (host_.is_tracing()) {
      host_.trace({.kind = TraceEvent::Kind::outcome, .begin = now, .outcome = outcome}, nullptr);
    }
  }

  H& host_;
  IdleSet<typename H::Memory>& idle_set_;
  Remote<H>& remote_;
  const Seat& seat_;
  policy::ReservationBook book_;
  Duration expected_return_{};
  policy::Claim visited_;
  bool is_listed_ = false;  // as reserved, in the idle set
};

}  // namespace hearth::detail::core
