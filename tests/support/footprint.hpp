// The process's use of memory, in bytes.
#pragma once

#include <malloc.h>
#include <unistd.h>

#include <cstddef>
#include <fstream>

#include "support/live.hpp"

namespace hearth::test {

// A sanitizer has a heap of its own, and an emulator would be measured too.
inline bool can_measure_memory() { return !sanitized() && !emulated(); }

inline std::size_t heap_in_use() {
  const auto heap = ::mallinfo2();
  return heap.uordblks + heap.hblkhd;
}

inline std::size_t memory_resident() {
  std::size_t mapped = 0;
  std::size_t pages = 0;
  std::ifstream{"/proc/self/statm"} >> mapped >> pages;
  return pages * static_cast<std::size_t>(::sysconf(_SC_PAGESIZE));
}

}  // namespace hearth::test
