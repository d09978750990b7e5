// Faults, injected by wrapping at link time what hearth calls.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

namespace stress {

// Mappings fail only for stacks of this size, whose users expect it.
inline constexpr std::size_t doomed_stack = std::size_t{128} * 1024;

struct Fault {
  bool strikes() noexcept;

  std::atomic<unsigned> one_in{0};  // never, if zero
  std::atomic<std::uint64_t> count{0};
};

struct Faults {
  Fault allocation;  // on workers
  Fault mapping;
  Fault tiny_ring;
  Fault refused_submit;
  Fault short_transfer;
  std::atomic<std::uint64_t> signals{0};
  std::atomic<std::uint64_t> resets{0};
  std::atomic<std::uint64_t> half_closes{0};
};

Faults& faults() noexcept;

}  // namespace stress
