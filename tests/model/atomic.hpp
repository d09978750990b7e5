// What hearth::detail::Atomic is when the protocols are built for the model checker.
#pragma once

#include <cstring>
#include <functional>
#include <utility>

#include "model/checker.hpp"

namespace hearth::detail {

template <class T>
class Atomic {
 public:
  using Order = std::memory_order;
  static constexpr Order usual = std::memory_order_seq_cst;

  Atomic() : Atomic{T{}} {}
  explicit Atomic(T first) : location_{bits_of(first)} {}
  Atomic(const Atomic&) = delete;
  Atomic& operator=(const Atomic&) = delete;
  ~Atomic() = default;

  [[nodiscard]] T peek() const { return value_of(location_.peek()); }
  T load(Order order = usual) const { return value_of(location_.load(order)); }
  void store(T value, Order order = usual) { location_.store(bits_of(value), order); }

  T exchange(T value, Order order = usual) {
    return modify([](T /*old*/, T given) { return given; }, value, order);
  }

  T fetch_add(T value, Order order = usual) { return modify(std::plus{}, value, order); }
  T fetch_sub(T value, Order order = usual) { return modify(std::minus{}, value, order); }
  T fetch_or(T value, Order order = usual) { return modify(std::bit_or{}, value, order); }
  T fetch_and(T value, Order order = usual) { return modify(std::bit_and{}, value, order); }

  bool compare_exchange_strong(T& expected, T desired, Order success, Order failure) {
    const T seen = value_of(location_.begin());
    const bool matches = std::exchange(expected, seen) == seen;
    matches ? location_.commit(bits_of(desired), success) : location_.abandon(failure);
    return matches;
  }

  bool compare_exchange_strong(T& expected, T desired, Order order = usual) {
    return compare_exchange_strong(expected, desired, order, order);
  }

  template <class... Orders>
  bool compare_exchange_weak(T& expected, T desired, Orders... orders) {
    return compare_exchange_strong(expected, desired, orders...);
  }

 private:
  // NOLINTBEGIN(bugprone-sizeof-expression,bugprone-multi-level-implicit-pointer-conversion): T may
  // be a pointer
  static std::uint64_t bits_of(T value) {
    std::uint64_t bits = 0;
    std::memcpy(&bits, &value, sizeof(T));
    return bits;
  }

  static T value_of(std::uint64_t bits) {
    T value{};
    std::memcpy(static_cast<void*>(&value), &bits, sizeof(T));
    return value;
  }
  // NOLINTEND(bugprone-sizeof-expression,bugprone-multi-level-implicit-pointer-conversion)

  template <class Operation>
  T modify(Operation operation, T operand, Order order) {
    const T old = value_of(location_.begin());
    location_.commit(bits_of(operation(old, operand)), order);
    return old;
  }

  mutable model::Location location_;
};

}  // namespace hearth::detail
