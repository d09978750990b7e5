// Times and sizes, as people write and read them.
#pragma once

#include <chrono>
#include <cstddef>
#include <string>
#include <string_view>

namespace bench {

using Duration = std::chrono::nanoseconds;
using Clock = std::chrono::steady_clock;
using Instant = Clock::time_point;

// "50us", "1.5 ms", "2s". Throws std::invalid_argument.
Duration parse_duration(std::string_view text);

// "4096", "256KiB", "1M". Units are binary. Throws std::invalid_argument.
std::size_t parse_size(std::string_view text);

// "50000", "50k", "1.5M": a number of requests a second, from 1. Throws std::invalid_argument.
double parse_rate(std::string_view text);

// The same, as a program reports it: from zero, and not rounded.
double parse_measured_rate(std::string_view text);

std::string format_duration(Duration duration);
std::string format_size(std::size_t bytes);
std::string format_rate(double per_second);

inline double seconds(Duration duration) noexcept {
  return std::chrono::duration<double>{duration}.count();
}

inline double nanos(Duration duration) noexcept { return static_cast<double>(duration.count()); }

inline Duration from_nanos(double count) noexcept {
  return Duration{static_cast<Duration::rep>(count)};
}

}  // namespace bench
