// Facts about the processor.
#pragma once

#include <cstddef>

namespace hearth::detail::os {

// Data that different threads write is kept this far apart. Prefetchers fetch lines in pairs.
inline constexpr std::size_t cache_span = 128;

// Tells the core that this is a spin loop.
inline void relax() noexcept {
#ifdef __x86_64__
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("isb");
#endif
}

}  // namespace hearth::detail::os
