/// @file
/// Waiting for signals.
#pragma once

#include <hearth/result.hpp>
#include <initializer_list>
#include <memory>

namespace hearth {

class Signals;

namespace detail {

// A non-blocking descriptor, with a byte for each signal that has come.
int input_of(const Signals& signals) noexcept;

}  // namespace detail

/// Catches signals for as long as it exists, on whichever thread they land, then puts their earlier
/// actions back. A signal that comes before wait() is kept for it, and one that the process was
/// started with blocked is caught all the same.
///
///     auto signals = hearth::Signals::catching({SIGINT, SIGTERM}).value();
///     int which = signals.wait().value();
class Signals {
 public:
  /// Fails with `std::errc::device_or_resource_busy` if another Signals has one of them, and with
  /// `invalid_argument` for one that cannot be caught.
  [[nodiscard]] static Result<Signals> catching(std::initializer_list<int> numbers);

  /// Takes over the signals. No wait on `other` may be under way.
  Signals(Signals&& other) noexcept;

  /// The same, after letting go of its own.
  Signals& operator=(Signals&& other) noexcept;
  ~Signals();

  /// Returns the next signal's number. Fails with `std::errc::timed_out` or `operation_canceled`.
  Result<int> wait();

  /// Fails this and later waits with `std::errc::bad_file_descriptor`. It may race them.
  void close() noexcept;

 private:
  friend int detail::input_of(const Signals& signals) noexcept;

  struct State;

  explicit Signals(std::unique_ptr<State> state) noexcept;

  std::unique_ptr<State> state_;
};

}  // namespace hearth
