// Tells a forked child from its parent, with no system call.
#pragma once

#include <pthread.h>

#include <atomic>

namespace hearth::detail::os {

// How many forks lie between this process and the one that first asked.
inline unsigned generation() noexcept {
  static constinit std::atomic<unsigned> forks{0};
  [[maybe_unused]] static const int counted = ::pthread_atfork(nullptr, nullptr, [] { ++forks; });
  return forks.load(std::memory_order_relaxed);
}

}  // namespace hearth::detail::os
