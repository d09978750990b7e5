/// @file
/// Running code that blocks its thread.
#pragma once

#include <concepts>
#include <exception>
#include <functional>
#include <hearth/result.hpp>
#include <optional>
#include <type_traits>
#include <utility>

namespace hearth {

namespace detail {

// `work` must not throw.
Result<void> run_blocking(const std::function<void()>& work);

// For an adapter's clean-up, which must not queue behind the program's own calls. It is shielded,
// and is left undone only if there is no thread to be had.
void run_clean_up(std::function<void()> work);

// Hands `fn` to `run`, which is as run_blocking(), and returns or throws what came of it.
template <class Run, class F>
auto outcome_through(Run run, F&& fn) {
  using Outcome = decltype(detail::invoke_flattened(std::forward<F>(fn)));
  std::optional<Outcome> outcome;
  std::exception_ptr exception;
  const Result<void> ran = run([&] {
    try {
      outcome.emplace(detail::invoke_flattened(std::forward<F>(fn)));
    } catch (...) {
      exception = std::current_exception();
    }
  });
  if (exception) std::rethrow_exception(exception);
  return outcome ? std::move(*outcome) : Outcome{unexpect, ran.error()};
}

}  // namespace detail

/// Runs `fn` on one of the runtime's unpinned pool threads while the calling fiber waits, and
/// returns a Result of its value, or its own Result, or rethrows its exception. Calls beyond
/// Options::blocking_threads wait their turn. A BlockingPool keeps one driver's calls apart.
///
/// `fn` may wait for fibers that call this too. Under the default limit, the call of a fiber that
/// `fn` started may borrow its place at once, even while `fn` executes, and any call may use that
/// place while `fn` is in one of hearth's waits. Under a limit that the program chose, only the
/// former may, and only during such a wait, as BlockingPoolOptions::threads describes.
///
/// The default limit only saves resources, which is not worth a deadlock. It deadlocks only if 64
/// calls each wait, in a way that hearth cannot see, for a queued call that they did not start.
///
/// A deadline or cancellation fails the call only before `fn` has started. From then on it is
/// waited for, so it may refer to the caller's variables. On a plain thread it simply runs.
///
/// `fn` is not on a fiber: no deadline bounds it, and this_fiber's calls throw. It does have the
/// caller's FiberLocal and Inherited values and floating-point modes, and Deadline::time_left()
/// tells it the caller's time.
///
///     hearth::Result<Rows> rows = hearth::blocking([&] { return legacy_query(sql); });
template <std::invocable F>
[[nodiscard]] auto blocking(F&& fn) {
  return detail::outcome_through(&detail::run_blocking, std::forward<F>(fn));
}

}  // namespace hearth
