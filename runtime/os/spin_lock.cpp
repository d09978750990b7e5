#include <chrono>
#include <hearth/detail/spin_lock.hpp>

#include "os/cpu.hpp"
#include "os/futex.hpp"

namespace hearth::detail {

// A holder that outlasts the spins has lost its CPU, perhaps to this thread, which therefore sleeps
// until the unlock. An unlock is no exchange, which would double the lock's cost, and so misses a
// sleeper that comes between its load and its store. The time limit is for that one.
void SpinLock::lock_contended() noexcept {
  constexpr unsigned spins = 512;
  constexpr std::chrono::microseconds limit{500};
  for (;;) {
    for (unsigned spin = 0; spin < spins; ++spin, os::relax()) {
      if (try_lock()) return;
    }
    std::uint32_t seen = held;
    while (state_.compare_exchange_strong(seen, slept_on, std::memory_order_relaxed) ||
           seen == slept_on) {
      os::futex_wait(state_, slept_on, os::now() + limit);
      if (try_lock()) return;
      seen = held;
    }
  }
}

void SpinLock::wake_sleepers(const State* address) noexcept { os::futex_wake(address); }

}  // namespace hearth::detail
