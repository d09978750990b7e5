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
  switch (from) {
    case State::idle:
      return to == State::parked || to == State::switching;
    case State::parked:
      return to == State::idle;
    case State::running:
      return to == State::serving || to == State::exiting || to == State::switching;
    case State::serving:
      return to == State::running || to == State::serving || to == State::switching;
    case State::exiting:
      return to == State::switching;
    case State::switching:
      return to != State::parked;
  }
  return false;
}

// Whether a fiber that is placed on the worker now would have no other before it.
constexpr bool is_vacant(State state) noexcept {
  return state != State::running && state != State::serving;
}

}  // namespace hearth::detail::core
