// Sets of CPUs, by the kernel's numbers.
#pragma once

#include <sched.h>

#include <span>
#include <vector>

namespace bench::serve {

using Cpus = std::vector<unsigned>;

// Those of the calling thread.
inline Cpus own_cpus() {
  cpu_set_t mask{};
  ::sched_getaffinity(0, sizeof mask, &mask);
  Cpus cpus;
  for (unsigned cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &mask)) cpus.push_back(cpu);
  }
  return cpus;
}

// Confines the calling thread, and the threads and processes that it starts.
inline void use_only(std::span<const unsigned> cpus) noexcept {
  cpu_set_t mask{};
  for (const unsigned cpu : cpus) CPU_SET(cpu, &mask);
  ::sched_setaffinity(0, sizeof mask, &mask);
}

}  // namespace bench::serve
