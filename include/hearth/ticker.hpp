/// @file
/// Periodic work.
#pragma once

#include <chrono>
#include <cstdint>
#include <hearth/detail/time.hpp>
#include <hearth/result.hpp>

namespace hearth {

/// Ticks at whole periods from its construction, however long the work between ticks takes. It is
/// for one fiber or plain thread at a time.
///
///     for (hearth::Ticker ticker{1s}; ticker.wait();) flush_metrics();
class Ticker {
 public:
  /// Throws `std::invalid_argument` unless `period` is positive.
  template <class Rep, class Period>
  explicit Ticker(std::chrono::duration<Rep, Period> period) : period_{detail::saturate(period)} {
    start();
  }

  /// Waits for the next tick, and returns how many have passed since the last call. Missed ticks
  /// are counted, not repeated. Fails with `std::errc::timed_out` or `operation_canceled`, losing
  /// none.
  Result<std::uint64_t> wait() noexcept;

 private:
  void start();

  detail::Duration period_;
  detail::Instant next_;
};

}  // namespace hearth
