// The handshake that keeps a worker from sleeping through work sent to it.
//
//   worker:  close(); look for work once more; sleep; open()
//   sender:  publish the work; if (knock()) interrupt the sleep
//
// Each side writes and then reads what the other wrote, all sequentially consistent, so at least
// one sees the other. An interrupt must stay pending if it comes before the sleep.
#pragma once

#include <atomic>
#include <cstdint>

#include "lockfree/memory.hpp"

namespace hearth::detail {

// It begins as knocked on: the thread is on its way, and needs no interrupt.
template <class Memory = RealMemory>
class ParkGate {
 public:
  void close() noexcept { state_.store(State::closed); }
  void open() noexcept { state_.store(State::open); }

  // True for only one of the senders during a sleep.
  bool knock() noexcept {
    State expected = State::closed;
    return state_.load() == expected && state_.compare_exchange_strong(expected, State::knocked);
  }

  // Whether the worker is asleep, or being woken and not yet running.
  [[nodiscard]] bool is_parked() const noexcept { return state_.load() != State::open; }

 private:
  enum class State : std::uint8_t { open, closed, knocked };

  Word<State, Memory> state_{State::knocked};
};

}  // namespace hearth::detail
