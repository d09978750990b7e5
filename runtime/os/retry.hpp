// Trying again and again for something that another thread holds for a few instructions.
#pragma once

#include <sys/stat.h>

#include <cerrno>
#include <chrono>

#include "os/clock.hpp"
#include "os/cpu.hpp"

namespace hearth::detail::os {

// The directory has a link for each thread, and two more.
inline bool is_only_thread() noexcept {
  struct stat threads{};
  return ::stat("/proc/self/task", &threads) == 0 && threads.st_nlink == 3;
}

// A holder that outlasts the spins has lost its CPU, perhaps to this thread. Or it did not come
// through a fork(), and the answer is then false.
template <class Attempt>
bool retry(Attempt attempt) noexcept {
  constexpr unsigned spins = 512;
  for (unsigned tries = 0; !attempt(); ++tries) {
    if (tries < spins) {
      relax();
      continue;
    }
    const int callers_error = errno;
    const bool is_hopeless = is_only_thread();
    nap(std::chrono::microseconds{20});
    errno = callers_error;
    if (is_hopeless) return attempt();
  }
  return true;
}

}  // namespace hearth::detail::os
