// The runtime's time types, and conversions that saturate instead of overflowing.
#pragma once

#include <chrono>
#include <type_traits>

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

// The time by which the caller's waits are judged.
Instant current_time() noexcept;

template <class Rep, class Period>
Instant from_now(std::chrono::duration<Rep, Period> span) noexcept {
  return later_by(current_time(), saturate(span));
}

// The other clock is read first, so the answer is never early. The difference is taken in floating
// point, where a clock's least and greatest times do not overflow.
template <class Clock, class Span>
Instant instant_at(std::chrono::time_point<Clock, Span> time) noexcept {
  if constexpr (std::is_same_v<Clock, std::chrono::steady_clock>) {
    return saturate(time);
  } else {
    using Wide = std::chrono::duration<long double, std::nano>;
    return from_now(Wide{time.time_since_epoch()} - Wide{Clock::now().time_since_epoch()});
  }
}

}  // namespace hearth::detail
