// Blocking a thread on a word. Unlike std::atomic::wait it takes a time limit, and the word may be
// destroyed while its waker is still in the call.
#pragma once

#include <atomic>
#include <cstdint>
#include <limits>

#include "os/clock.hpp"
#include "os/system_call.hpp"

namespace hearth::detail::os {

// From <linux/futex.h>, which clashes with a liburing that was built for an older kernel.
inline constexpr int futex_wait_private = 128;
inline constexpr int futex_wake_private = 129;

using FutexWord = std::atomic<std::uint32_t>;

// Sleeps while `word` is `seen`. May return early.
inline void futex_wait(const FutexWord& word, std::uint32_t seen, Instant until = never) noexcept {
  system_call(SYS_futex, &word, futex_wait_private, seen, Timeout::until(until).get());
}

inline void futex_wake(const FutexWord* word) noexcept {
  system_call(SYS_futex, word, futex_wake_private, std::numeric_limits<int>::max());
}

}  // namespace hearth::detail::os
