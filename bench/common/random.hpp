// Random draws that are the same with every standard library, whose distributions differ.
#pragma once

#include <cmath>
#include <cstdint>

#include "common/units.hpp"

namespace bench {

// SplitMix64: one word of state, so it takes nothing from a handler's cache.
class Random {
 public:
  explicit Random(std::uint64_t seed) noexcept : state_{seed} { state_ = next(); }

  std::uint64_t next() noexcept {
    std::uint64_t mixed = state_ += 0x9E37'79B9'7F4A'7C15U;
    mixed = (mixed ^ (mixed >> 30U)) * 0xBF58'476D'1CE4'E5B9U;
    mixed = (mixed ^ (mixed >> 27U)) * 0x94D0'49BB'1331'11EBU;
    return mixed ^ (mixed >> 31U);
  }

  std::uint64_t below(std::uint64_t bound) noexcept { return next() % bound; }
  double unit() noexcept { return static_cast<double>(next() >> 11U) * 0x1p-53; }
  bool one_in(std::uint64_t odds) noexcept { return below(odds) == 0; }

  Duration exponential(Duration mean) noexcept {
    return from_nanos(-nanos(mean) * std::log1p(-unit()));
  }

 private:
  std::uint64_t state_;
};

}  // namespace bench
