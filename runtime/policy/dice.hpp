// Cheap choices that look random, and follow from a seed.
#pragma once

#include <cstddef>
#include <cstdint>

namespace hearth::detail::policy {

class Dice {
 public:
  explicit constexpr Dice(std::uint64_t seed = 0) noexcept : state_{seed} {}

  // The bound must fit in 32 bits.
  std::size_t below(std::size_t bound) noexcept {
    state_ = (state_ * 6'364'136'223'846'793'005U) + 1'442'695'040'888'963'407U;
    return ((state_ >> 32U) * bound) >> 32U;
  }

 private:
  std::uint64_t state_;
};

}  // namespace hearth::detail::policy
