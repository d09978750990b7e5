// The runtime's time types, and conversions that saturate instead of overflowing.
#pragma once

#include <chrono>

namespace hearth::detail {

using Duration = std::chrono::nanoseconds;
using Instant = std::chrono::time_point<std::chrono::steady_clock, Duration>;

inline constexpr Instant never = Instant::max();

// Rounds up, so that no wait ends early. Negative values and NaN become zero.
template <class Rep, class Period>
constexpr Duration saturate(std::chrono::duration<Rep, Period> span) noexcept {
  constexpr double ceiling_ns = 9e18;  // just under Duration::max(), with room for rounding
  const double ns = std::chrono::duration<double, std::nano>{span}.count();
  if (ns >= ceiling_ns) return Duration::max();
  return ns > 0 ? std::chrono::ceil<Duration>(span) : Duration::zero();
}

template <class Span>
constexpr Instant saturate(std::chrono::time_point<std::chrono::steady_clock, Span> time) noexcept {
  return Instant{saturate(time.time_since_epoch())};
}

constexpr Instant later_by(Instant start, Duration span) noexcept {
  return span >= never - start ? never : start + span;
}

}  // namespace hearth::detail
