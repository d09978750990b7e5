// What the shared structures are made of. Each takes a Memory, which names an atomic word and a
// lock: the machine's own, or the simulator's, which charge for each cache line that they move.
#pragma once

#include <atomic>
#include <hearth/detail/atomic.hpp>
#include <hearth/detail/spin_lock.hpp>

namespace hearth::detail {

struct RealMemory {
  template <class T>
  using Word = Atomic<T>;
  using Lock = SpinLock;
};

template <class T, class Memory>
using Word = Memory::template Word<T>;

// A figure that one thread publishes for others' decisions. It orders nothing, and may be stale.
template <class T, class Memory = RealMemory>
class Hint {
 public:
  Hint() noexcept = default;
  explicit Hint(T first) noexcept : value_{first} {}

  [[nodiscard]] T get() const noexcept { return value_.load(std::memory_order_relaxed); }
  void set(T value) noexcept { value_.store(value, std::memory_order_relaxed); }

 private:
  Word<T, Memory> value_{T{}};
};

}  // namespace hearth::detail
