// The clocks as the program sees them.
#pragma once

#include <ctime>
#include <hearth/detail/time.hpp>

namespace hearth::detail {

// Whether the caller is a fiber of a runtime with virtual time.
bool is_time_virtual() noexcept;

// For a time on CLOCK_MONOTONIC or CLOCK_REALTIME. A later step of that clock is not followed.
Instant instant_of(clockid_t clock, const timespec& time) noexcept;
bool has_passed(clockid_t clock, const timespec& time) noexcept;

}  // namespace hearth::detail
