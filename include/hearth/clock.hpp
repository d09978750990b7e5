/// @file
/// The time by which waits are judged.
#pragma once

#include <chrono>
#include <hearth/detail/time.hpp>

namespace hearth {

/// `std::chrono::steady_clock`, except that on a fiber under Options::virtual_time it tells that
/// time. Code that may be tested so should read this one.
///
/// Calls that take a time point take one of any clock. They find how far off it is when they begin,
/// and do not follow a later step of that clock.
struct RuntimeClock {
  using duration = std::chrono::steady_clock::duration;      ///< the steady clock's
  using rep = duration::rep;                                 ///< likewise
  using period = duration::period;                           ///< likewise
  using time_point = std::chrono::steady_clock::time_point;  ///< likewise

  /// It never goes back, for one fiber or thread.
  static constexpr bool is_steady = true;

  /// The caller's time.
  [[nodiscard]] static time_point now() noexcept { return detail::current_time(); }
};

}  // namespace hearth
