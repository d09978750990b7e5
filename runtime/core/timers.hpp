// One worker's timers. Any worker may fire them, and learns when without taking the lock.
//
// They form a tree whose nodes lie on their fibers' stacks, so a wait never needs memory. Above
// 100,000 timers a heap in an array misses the cache less, but no server has been measured to gain.
#pragma once

#include <atomic>
#include <bit>
#include <boost/intrusive/set.hpp>
#include <mutex>

#include "lockfree/memory.hpp"
#include "lockfree/wait_word.hpp"
#include "policy/steal.hpp"

namespace hearth::detail::core {

// Lives on its fiber's stack.
template <class Fiber>
struct Timer : boost::intrusive::set_base_hook<> {
  Timer(Fiber& sleeper, Ticket wait, const policy::Offer& when) noexcept
      : fiber{&sleeper}, ticket{wait}, offer{when} {}

  [[nodiscard]] Instant due() const noexcept { return offer.due; }
  bool operator<(const Timer& other) const noexcept { return due() < other.due(); }

  Fiber* fiber;
  Ticket ticket;
  bool fired = false;  // it ended the wait, and is no longer in the tree
  policy::Offer offer;
};

template <class Fiber, class Memory = RealMemory>
class Timers {
 public:
  using Timer = core::Timer<Fiber>;

  [[nodiscard]] Instant next_due() const noexcept { return due_.load(std::memory_order_relaxed); }

  [[nodiscard]] policy::Offer next_offer() const noexcept {
    return {next_due(), std::bit_cast<policy::Terms>(terms_.load(std::memory_order_relaxed))};
  }

  // Only the owner adds, so no timer can appear while it is parked.
  void add(Timer& timer) noexcept {
    const std::lock_guard lock{lock_};
    // Most waits have the same limit, so a new timer is usually the last.
    const auto place = timers_.insert(timers_.end(), timer);
    if (place == timers_.begin()) publish();
  }

  void remove(Timer& timer) noexcept {
    const std::lock_guard lock{lock_};
    if (timer.is_linked()) erase(timer);
  }

  // Calls `wake(fiber, due)` for each timer that is due, outside the lock.
  template <class Wake>
  void fire(Instant now, Wake wake) noexcept {
    while (next_due() <= now) {
      std::unique_lock lock{lock_};
      if (next_due() > now) return;
      Timer& timer = *timers_.begin();
      erase(timer);
      Fiber& fiber = *timer.fiber;
      const Instant due = timer.offer.due;
      // If the claim is lost the fiber is on its way to remove(), and waits there for this lock.
      const WaitWord::Claim claim = fiber.word.claim(timer.ticket);
      if (claim == WaitWord::Claim::lost) continue;
      timer.fired = true;
      lock.unlock();
      if (claim == WaitWord::Claim::parked || fiber.word.finish_claim()) wake(fiber, due);
    }
  }

 private:
  void erase(Timer& timer) noexcept {
    const bool was_next = &*timers_.begin() == &timer;
    timers_.erase(timers_.iterator_to(timer));
    if (was_next) publish();
  }

  void publish() noexcept {
    const policy::Offer next = timers_.empty() ? policy::Offer{never, {}} : timers_.begin()->offer;
    terms_.store(std::bit_cast<std::uint64_t>(next.terms), std::memory_order_relaxed);
    due_.store(next.due, std::memory_order_relaxed);
  }

  Word<Instant, Memory> due_{never};
  Word<std::uint64_t, Memory> terms_{0};
  Memory::Lock lock_;
  boost::intrusive::multiset<Timer, boost::intrusive::constant_time_size<false>> timers_;
};

}  // namespace hearth::detail::core
