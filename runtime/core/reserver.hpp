// Carries out policy/reservation.hpp for one worker, and shows its reservation to the others.
#pragma once

#include "core/local.hpp"

namespace hearth::detail::core {

template <Host H>
class Reserver {
 public:
  explicit Reserver(Local<H>& worker) noexcept : w_{worker} {}

  // `fiber` has blocked, and left the worker with nothing to run.
  [[gnu::noinline]] void reserve(const H::Fiber& fiber) noexcept {
    expected_return_ = fiber.record.expected_sleep(w_.policy());
    if (!book_.reserve(w_.policy(), fiber.key(), fiber.record, w_.now())) return;
    w_.count(Count::reservations_made);
    if (w_.host.is_tracing()) {
      const Instant until = book_.current().until;
      w_.host.trace({TraceEvent::Kind::reservation, unknown_fiber, w_.now(), until}, &fiber);
    }
    publish(policy::Outcome::none);
  }

  // One has left it for good.
  void expect_nobody() noexcept { expected_return_ = {}; }

  // How soon that fiber should be back, or zero.
  [[nodiscard]] Duration expected_return() const noexcept { return expected_return_; }

  // `fiber` is about to run.
  void admit(const H::Fiber& fiber) noexcept {
    if (book_.is_open()) decide(fiber);
  }

  void lapse() noexcept {
    if (book_.is_open() && !book_.current().holds(w_.now())) publish(book_.lapse(w_.now()));
  }

 private:
  [[gnu::noinline]] void decide(const H::Fiber& fiber) noexcept {
    publish(book_.admit(fiber.key(), fiber.due, w_.now()));
  }

  [[gnu::noinline]] void publish(policy::Outcome outcome) noexcept {
    w_.remote.reserved_until.set(book_.current().until);
    w_.remote.reserved_for.set(book_.current().owner);
    w_.remote.reserved_move_cost.set(book_.current().move_cost);
    if (std::exchange(is_listed_, book_.is_open()) != book_.is_open()) {
      w_.shared.idle_set.set_reserved(w_.seat, is_listed_);
    }
    if (outcome == policy::Outcome::none) return;
    w_.count(count_of(outcome));
    if (w_.host.is_tracing()) {
      w_.host.trace({.kind = TraceEvent::Kind::outcome, .begin = w_.now(), .outcome = outcome},
                    nullptr);
    }
  }

  Local<H>& w_;
  policy::ReservationBook book_;
  Duration expected_return_{};
  bool is_listed_ = false;  // as reserved, in the idle set
};

}  // namespace hearth::detail::core
