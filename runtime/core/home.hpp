// What the workers share of one home. Every visit reads its first line, which few write.
#pragma once

#include <hearth/policy.hpp>

#include "lockfree/memory.hpp"
#include "os/cpu.hpp"
#include "policy/home.hpp"

namespace hearth::detail::core {

template <class Memory>
struct Home {  // NOLINT(clang-analyzer-optin.performance.Padding): grouped by who writes
  // Until its first review it gathers its visits, so that their locks draw no fibers together.
  static constexpr policy::Span first_move_cost = policy::to_span(2 * tuning::hop);

  // Under the lock, as it comes to stand for other data.
  void forget() noexcept {
    visits = {};
    worker.set(no_worker);
    move_cost.set(first_move_cost);
    usual_visit.set({});
  }

  [[nodiscard]] bool gathers() const noexcept { return move_cost.get() > tuning::hop; }

  Hint<WorkerId, Memory> worker{no_worker};  // which may be of another runtime
  Hint<policy::Span, Memory> move_cost{first_move_cost};
  Hint<policy::Span, Memory> usual_visit;
  Hint<WorkerId, Memory> marked_by{no_worker};  // whose visit has just ended. The next is a sample

  alignas(os::cache_span) Memory::Lock lock;  // only ever tried by a worker. It guards the rest
  policy::MoveCost visits;
  Instant reviewed_at;
};

// Whether that fiber goes to homes at all.
template <class Fiber>
bool heeds_homes(const Policy& policy, const Fiber& fiber) noexcept {
  return policy.homes && policy.placement == Policy::Placement::nearest && !fiber.pinned;
}

// Where a home wants that fiber, if anywhere. It is dealt a worker when it first needs one, and
// again if that one goes off duty.
template <class Shared, class Fiber, class Memory>
WorkerId anchor_of(const Policy& policy, Shared& shared, Home<Memory>& home, const Fiber& fiber,
                   Instant now) noexcept {
  if (!heeds_homes(policy, fiber) || !home.gathers()) return no_worker;
  WorkerId worker = home.worker.get();
  if (index(worker) >= shared.topology.workers() || shared.remote(worker).is_surplus.get()) {
    home.worker.set(worker = shared.deal_home());
  }
  return shared.remote(worker).is_stuck(now) ? no_worker : worker;
}

// A fiber that wakes during a visit is placed as if it had last run with its home's data. Returns
// whether that applies.
template <class Shared, class Fiber>
[[gnu::noinline]] bool turn_homeward(const Policy& policy, Shared& shared, Fiber& fiber,
                                     Instant now) noexcept {
  const WorkerId anchor = anchor_of(policy, shared, *fiber.home, fiber, now);
  if (anchor == no_worker) return false;
  fiber.record.last = anchor;
  fiber.record.borrow(fiber.home->move_cost.get(), 1);
  return true;
}

}  // namespace hearth::detail::core
