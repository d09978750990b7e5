// What a worker is doing, and what it may do next.
#pragma once

#include <cstdint>

namespace hearth::detail::core {

enum class State : std::uint8_t {
  idle,       // awake with nothing to run: spinning, or searching the others
  parked,     // asleep in the kernel
  running,    // a fiber runs, and is the waker of whatever is woken
  serving,    // that fiber is still runnable, but the worker is at its timers, I/O and queues
  exiting,    // the fiber has ended, and is waking those that waited for it
  switching,  // it has stopped, and the next has not begun
};

constexpr bool may_follow(State from, State to) noexcept {
  using enum State;
  if (from == parked || to == parked) return from == idle || to == idle;
  if (from == idle || from == exiting) return to == switching;
  if (from == running) return to != running && to != idle;
  return from == switching || (to != idle && to != exiting);
}

}  // namespace hearth::detail::core
