// The protocol by which a wait ends exactly once, and no wakeup is lost.
//
// A waiter publishes its current ticket to whoever may wake it, and then parks. A fiber parks only
// after it has switched away, so a waker can come before, during or after. Ending a wait advances
// the ticket, which every other contender then finds stale.
//
//   The claim finds the waiter parked: the claimer resumes it.
//   The claim comes first: it is marked unfinished while the claimer hands over its value. Of
//   park() and finish_claim(), whichever comes second resumes the waiter.
//
// Every write is a read-modify-write that acquires and releases, so whoever resumes the waiter has
// seen both its saved context and all that the claimer wrote.
#pragma once

#include <atomic>
#include <cstdint>
#include <hearth/detail/atomic.hpp>
#include <hearth/detail/wait_queue.hpp>
#include <optional>

namespace hearth::detail {

class WaitWord {
 public:
  enum class Claim : std::uint8_t { lost, parked, early };

  // For the waiter, between waits.
  [[nodiscard]] Ticket ticket() const noexcept {
    return ticket_in(word_.load(std::memory_order_relaxed));
  }

  // Acquires what the canceller wrote before cancel().
  [[nodiscard]] bool is_cancelled() const noexcept {
    return (word_.load(std::memory_order_acquire) & cancelled) != 0;
  }

  Claim claim(Ticket ticket) noexcept {
    Bits seen = word_.load(std::memory_order_relaxed);
    while (ticket_in(seen) == ticket) {
      const bool is_parked = (seen & parked) != 0;
      if (swap(seen, ended(seen) | (is_parked ? 0 : unfinished))) {
        return is_parked ? Claim::parked : Claim::early;
      }
    }
    return Claim::lost;
  }

  // Follows Claim::early. Returns whether the caller must resume the waiter.
  bool finish_claim() noexcept {
    return (word_.fetch_and(~(unfinished | parked), std::memory_order_acq_rel) & parked) != 0;
  }

  // Returns false if the wait is already over, and the caller must resume the waiter itself.
  bool park(Ticket ticket, bool interruptible) noexcept {
    Bits seen = word_.load(std::memory_order_acquire);  // pairs with finish_claim()
    for (;;) {
      if (ticket_in(seen) != ticket) {
        if ((seen & unfinished) == 0) return false;
        if (swap(seen, seen | parked)) return true;
      } else if (interruptible && (seen & cancelled) != 0) {
        if (swap(seen, ended(seen))) return false;
      } else if (swap(seen, seen | parked | (interruptible ? open_to_cancel : 0))) {
        return true;
      }
    }
  }

  struct Loan {
    Ticket ticket;
    bool interruptible;
  };

  // For an inspector: takes a parked waiter back to the moment before its park(), so that nobody
  // resumes it. The caller must then call park() for it, as its worker did.
  std::optional<Loan> borrow() noexcept {
    Bits seen = word_.load(std::memory_order_relaxed);
    while ((seen & (parked | unfinished)) == parked) {
      if (swap(seen, seen & ~(parked | open_to_cancel)))
        return Loan{ticket_in(seen), (seen & open_to_cancel) != 0};
    }
    return std::nullopt;
  }

  // Sticky. Returns whether it ended a parked wait, which the caller must then resume.
  bool cancel() noexcept {
    Bits seen = word_.load(std::memory_order_relaxed);
    for (;;) {
      const bool ends_wait = (seen & open_to_cancel) != 0;
      if (swap(seen, (ends_wait ? ended(seen) : seen) | cancelled)) return ends_wait;
    }
  }

  // For a waiter that uses cancel() as a doorbell, between waits. It then sees all that was written
  // before the rings that this takes back.
  void forgive() noexcept { word_.fetch_and(~cancelled, std::memory_order_acq_rel); }

 private:
  using Bits = std::uint32_t;

  static constexpr Bits cancelled = 1;
  static constexpr Bits parked = 2;
  static constexpr Bits open_to_cancel = 4;  // parked in an interruptible wait that nobody claimed
  static constexpr Bits unfinished = 8;
  static constexpr Bits ticket_step = 16;

  static Ticket ticket_in(Bits word) noexcept { return Ticket{word & ~(ticket_step - 1)}; }
  static Bits ended(Bits word) noexcept {
    return (word & ~(parked | open_to_cancel)) + ticket_step;
  }

  bool swap(Bits& seen, Bits next) noexcept {
    return word_.compare_exchange_weak(seen, next, std::memory_order_acq_rel,
                                       std::memory_order_acquire);
  }

  Atomic<Bits> word_{0};
};

}  // namespace hearth::detail
