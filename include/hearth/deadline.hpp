/// @file
/// Setting and lifting the limits on a block of code.
#pragma once

#include <chrono>
#include <hearth/detail/time.hpp>
#include <optional>

namespace hearth {

namespace detail {
struct Context;
}  // namespace detail

/// Bounds the caller's waits until the end of the block. Once the time has passed, each sleep,
/// channel or I/O call fails with `std::errc::timed_out`, even if it could complete. Mutex::lock()
/// and joins are not interrupted. Nested deadlines take the earliest, and a Scope's children
/// inherit them. It works on plain threads too. Keep it on the stack of the code that it bounds:
/// one that ends on another fiber or thread ends the process.
///
///     hearth::Deadline limit{10ms};
///     hearth::Result<std::size_t> n = stream.read(buffer);
class Deadline {
 public:
  /// Ends `span` from now.
  template <class Rep, class Period>
  [[nodiscard]] explicit Deadline(std::chrono::duration<Rep, Period> span) noexcept {
    begin_for(detail::saturate(span));
  }

  /// Ends at `time`, of any clock.
  template <class Span, class Clock = std::chrono::steady_clock>
  [[nodiscard]] explicit Deadline(std::chrono::time_point<Clock, Span> time) noexcept {
    begin_until(detail::instant_at(time));
  }

  Deadline(const Deadline&) = delete;
  Deadline& operator=(const Deadline&) = delete;
  ~Deadline();

  /// The earliest deadline in force for the caller, if there is one. Inside blocking() and
  /// BlockingPool::run() that includes the one of the call's maker, though it bounds no wait there.
  /// A Shield hides them all.
  ///
  ///     auto task = hearth::spawn({.deadline = hearth::Deadline::current()}, fetch);
  [[nodiscard]] static std::optional<std::chrono::steady_clock::time_point> current() noexcept;

  /// The time until current(), to pass downstream or to a driver's own timeout. It is never less
  /// than a millisecond, even once that has passed, since many drivers take zero for no limit.
  [[nodiscard]] static std::optional<std::chrono::nanoseconds> time_left() noexcept;

  /// Whether there is a current() deadline, and it has passed.
  [[nodiscard]] static bool has_passed() noexcept;

 private:
  void begin_for(detail::Duration span) noexcept;
  void begin_until(detail::Instant time) noexcept;

  detail::Context* context_ = nullptr;
  detail::Instant outer_;
};

/// Suspends the caller's cancellation and its deadlines until the end of the block, for clean-up
/// that has to wait. A Deadline declared inside applies, and a Scope made inside is not cancelled
/// with the caller. Scopes made earlier still are. It works on plain threads too.
///
///     hearth::Shield shield;
///     hearth::Deadline limit{1s};
///     stream.write_all(goodbye);
class Shield {
 public:
  [[nodiscard]] Shield() noexcept;
  Shield(const Shield&) = delete;
  Shield& operator=(const Shield&) = delete;
  ~Shield();

 private:
  detail::Context* context_;
  detail::Instant outer_deadline_;
  bool was_shielded_;
};

}  // namespace hearth
