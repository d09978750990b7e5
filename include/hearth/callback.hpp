/// @file
/// Waiting for an operation of a library that calls back on threads of its own.
#pragma once

#include <concepts>
#include <functional>
#include <hearth/deadline.hpp>
#include <hearth/future.hpp>
#include <hearth/result.hpp>
#include <hearth/this_fiber.hpp>
#include <system_error>
#include <utility>

namespace hearth {

namespace detail {

// The error with which the caller's next wait would fail, if any. Unlike interruption(), it does
// not count as a failed call, and in a blocking call it sees the deadline of the fiber that made
// that.
inline std::error_code pending_interruption() {
  if (this_fiber::is_fiber() && this_fiber::cancelled())
    return std::make_error_code(std::errc::operation_canceled);
  return Deadline::has_passed() ? std::make_error_code(std::errc::timed_out) : std::error_code{};
}

// Cancels the operation unless it has ended, and waits for its end, even if `cancel` throws.
template <class T, class Cancel>
Result<T> end_operation(Future<T>& future, Cancel& cancel) {
  const Shield shield;
  if (Result<T> outcome = future.try_get(); !future.valid()) return outcome;
  try {
    std::invoke(cancel);
  } catch (...) {
    static_cast<void>(future.wait());
    throw;
  }
  return future.get();
}

}  // namespace detail

/// Calls `start` with a promise, which the operation's callback settles as its last act, and waits
/// for that. At a deadline or a cancellation it calls `cancel` and goes on waiting. So it never
/// returns or throws while the operation is under way, and that may use the caller's variables.
///
///     hearth::Result<Size> size = hearth::wait_for_callback<Size>(
///         [&](hearth::Promise<Size> done) {
///           ticket = client.fetch(buffer, [done](Size fetched) { done.set_value(fetched); });
///         },
///         [&] { client.abort(ticket); });
///
/// The callback's value is returned even after `cancel`, so that no finished work is lost. An error
/// that it sets after `cancel` becomes `std::errc::timed_out` or `operation_canceled`. If the
/// caller is already past its deadline or cancelled, `start` is not called. An operation that drops
/// every copy of the promise has ended, with `std::future_errc::broken_promise`.
///
/// `cancel` is called at most once, by the caller and under a Shield. It may race with the
/// callback. One that does nothing is safe, and the wait then lasts as long as the operation. If
/// `start` throws while a copy of the promise lives, the operation is cancelled likewise. This
/// works on plain threads too.
template <class T, std::invocable<Promise<T>> Start, std::invocable Cancel>
[[nodiscard]] Result<T> wait_for_callback(Start start, Cancel cancel) {
  if (const std::error_code error = detail::pending_interruption()) return {unexpect, error};
  Promise<T> promise;
  Future<T> future = promise.get_future();
  try {
    std::invoke(start, Promise<T>{std::move(promise)});
  } catch (...) {
    static_cast<void>(detail::end_operation(future, cancel));
    throw;
  }
  const Result<void> waited = future.wait();
  Result<T> outcome = detail::end_operation(future, cancel);
  if (!waited && !outcome) return {unexpect, waited.error()};
  return outcome;
}

}  // namespace hearth
