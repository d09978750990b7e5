#include <array>
#include <chrono>
#include <cstdint>
#include <hearth/detail/spin_lock.hpp>

#include "os/cpu.hpp"
#include "os/futex.hpp"

namespace hearth::detail {
namespace {

// A lock may be gone by the time that its sleepers are woken, so they sleep on a word elsewhere.
os::FutexWord& unlocks_of(const SpinLock* lock) noexcept {
  static std::array<os::FutexWord, 61> words{};
  return words[reinterpret_cast<std::uintptr_t>(lock) % words.size()];
}

}  // namespace

// A holder that outlasts the spins has lost its CPU, perhaps to this thread, which therefore sleeps
// until the unlock. An unlock is no exchange, which would double the lock's cost, and so misses a
// sleeper that comes between its load and its store. The time limit is for that one.
void SpinLock::lock_contended() noexcept {
  constexpr unsigned spins = 512;
  constexpr std::chrono::microseconds limit{500};
  for (unsigned attempt = 0; !try_lock(); ++attempt) {
    if (attempt < spins) {
      os::relax();
      continue;
    }
    const std::uint32_t seen = unlocks_of(this);
    has_sleepers_ = true;
    if (held_) os::futex_wait(unlocks_of(this), seen, os::now() + limit);
  }
}

void SpinLock::unlock_and_wake() noexcept {
  os::FutexWord& unlocks = unlocks_of(this);
  has_sleepers_.store(false, std::memory_order_relaxed);
  held_.store(false, std::memory_order_release);
  ++unlocks;
  os::futex_wake(&unlocks);
}

}  // namespace hearth::detail
