// Trying again and again for something that another thread holds for a few instructions.
#pragma once

#include <fcntl.h>
#include <sys/stat.h>

#include <chrono>

#include "os/clock.hpp"
#include "os/cpu.hpp"
#include "os/system_call.hpp"

namespace hearth::detail::os {

// The directory has a link for each thread, and two more. A call through libc could suspend a
// fiber that holds a SpinLock.
inline bool is_only_thread() noexcept {
  struct stat threads{};
  return system_call(SYS_newfstatat, AT_FDCWD, "/proc/self/task", &threads, 0) == 0 &&
         threads.st_nlink == 3;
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
    const bool is_hopeless = is_only_thread();
    nap(std::chrono::microseconds{20});
    if (is_hopeless) return attempt();
  }
  return true;
}

}  // namespace hearth::detail::os
