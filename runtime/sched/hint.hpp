// A figure that one thread publishes for others' decisions. It orders nothing, and may be stale.
#pragma once

#include <atomic>

namespace hearth::detail {

template <class T>
class Hint {
 public:
  [[nodiscard]] T get() const noexcept { return value_.load(std::memory_order_relaxed); }
  void set(T value) noexcept { value_.store(value, std::memory_order_relaxed); }

 private:
  std::atomic<T> value_{};
};

}  // namespace hearth::detail
