#include <chrono>
#include <hearth/detail/spin_lock.hpp>
#include <thread>

#include "os/cpu.hpp"

namespace hearth::detail {

void SpinLock::lock_contended() noexcept {
  // A holder that outlasts the spins has lost its CPU, perhaps to this thread. Yielding does not
  // help a holder of lower priority, so the last resort is to sleep.
  constexpr unsigned spins = 128;
  constexpr unsigned yields = 64;
  constexpr std::chrono::microseconds nap{20};
  for (unsigned attempt = 0; !try_lock(); ++attempt) {
    if (attempt < spins) {
      os::relax();
    } else if (attempt < spins + yields) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(nap);
    }
  }
}

}  // namespace hearth::detail
