// What the workers share of one home. Every visit reads its first line, which few write.
#pragma once

#include <hearth/policy.hpp>

#include "lockfree/memory.hpp"
#include "os/cpu.hpp"
#include "policy/home.hpp"

namespace hearth::detail::core {

// Where a gathering home's data is, for the sake of timing its return.
enum class Whereabouts : std::uint8_t { home, leaving, away };

template <class Memory>
class Home {  // NOLINT(clang-analyzer-optin.performance.Padding): grouped by who writes
 public:
  // Its fields may be of two moments.
  [[nodiscard]] policy::HomeAdvice advice() const noexcept {
    return {gathers.get(), is_past_help_.get(), visit.get(),
            stake_.get(),  gap_.get(),          queue_.get()};
  }

  // Under the lock.
  void publish() noexcept {
    const policy::HomeAdvice now = record.advice();
    gathers.set(now.gathers);
    is_past_help_.set(now.is_past_help);
    visit.set(now.visit);
    stake_.set(now.stake);
    gap_.set(now.gap);
    queue_.set(now.queue);
  }

  // Under the lock, as it comes to stand for other data.
  void forget() noexcept {
    record = {};
    worker.set(no_worker);
    data.set(Whereabouts::home);
    publish();
  }

  Hint<WorkerId, Memory> worker{no_worker};  // which may be of another runtime
  Hint<bool, Memory> gathers{true};
  Hint<policy::Span, Memory> visit;
  Hint<Whereabouts, Memory> data;
  Hint<Instant, Memory> served_at;  // roughly, by its worker

 private:
  Hint<bool, Memory> is_past_help_;
  Hint<policy::Span, Memory> stake_;
  Hint<policy::Span, Memory> gap_;
  Hint<policy::Span, Memory> queue_;

 public:
  alignas(os::cache_span) Memory::Lock lock;  // only ever tried by a worker
  policy::HomeRecord record;
};

// Whether that fiber goes to homes at all.
template <class Fiber>
bool heeds_homes(const Policy& policy, const Fiber& fiber) noexcept {
  return policy.homes && policy.placement == Policy::Placement::nearest && !fiber.pinned;
}

// A home is dealt a worker when it first needs one, and again if that one goes off duty.
template <class Shared, class Memory>
WorkerId worker_of(Shared& shared, Home<Memory>& home) noexcept {
  WorkerId worker = home.worker.get();
  if (index(worker) >= shared.topology.workers() || shared.remote(worker).is_surplus.get()) {
    home.worker.set(worker = shared.deal_home());
  }
  return worker;
}

// One that has lately served the home is not, which spares a look at its busiest lines.
template <class Shared, class Memory>
bool is_stuck(const Shared& shared, const Home<Memory>& home, WorkerId worker,
              Instant now) noexcept {
  return now - home.served_at.get() >= tuning::stuck_after && shared.remote(worker).is_stuck(now);
}

// A fiber that wakes during a visit is placed as if it had last run with its home's data. Returns
// whether that applies.
template <class Shared, class Fiber>
[[gnu::noinline]] bool turn_homeward(const Policy& policy, Shared& shared, Fiber& fiber,
                                     Instant now) noexcept {
  const policy::HomeAdvice advice = fiber.home->advice();
  if (!heeds_homes(policy, fiber) || !advice.gathers) return false;
  const WorkerId worker = worker_of(shared, *fiber.home);
  if (is_stuck(shared, *fiber.home, worker, now)) return false;
  fiber.record.last = worker;
  fiber.record.borrow(advice.stake, 1);
  return fiber.is_at_home = true;
}

}  // namespace hearth::detail::core
