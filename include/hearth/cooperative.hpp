/// @file
/// Running a blocking library on a fiber. Link `hearth::hooks`, or `hearth-hooks` with pkg-config.
#pragma once

#include <concepts>
#include <hearth/result.hpp>
#include <memory>
#include <optional>
#include <utility>

namespace hearth {

namespace detail {
Result<void> run_cooperative(void (*work)(void*), void* argument);
}  // namespace detail

/// Runs `fn` on the calling fiber, where its waits in the kernel then suspend the fiber instead of
/// its worker. Returns a Result of the value of `fn`, or its own Result, and lets its exception
/// through. Calls nest. On a plain thread `fn` simply runs.
///
/// The fiber borrows a sleeping thread's identity for the call: its thread-locals, `pthread_self()`
/// and id. They hold though the fiber may move between workers, but the next call may get others.
/// `errno` passes in and out. A system call that a worker cannot serve, such as a file's, is made
/// by that thread, at the cost of two wakeups.
///
/// `fn` has the caller's FiberLocal values. A signal that `fn` raises is handled at once, on the
/// fiber, and if its handler leaves by a jump, the call's later waits block the worker. A signal
/// that another thread sends to the borrowed thread is handled on that thread while the fiber
/// waits. It does not end the wait, and its handler must not leave by a jump.
///
/// This call fails only before `fn` has started: at a deadline or cancellation, or if no thread can
/// be started. After that a deadline or cancellation fails the waits for descriptors and for time
/// with `ECANCELED`, and a condition variable's with `ETIMEDOUT`, which `fn` reports in its own
/// way. Discard its connection then, since the reply may still come. A wait for a lock, a
/// semaphore, a future, a file or a child goes on.
/// If `fn` ignores those errors, as `std::condition_variable::wait` with a predicate does, each of
/// its later waits and sleeps lasts about a millisecond at most.
///
/// Where the process's system calls cannot be patched, as under ThreadSanitizer, `fn` runs as in
/// blocking(), and nothing ends its waits. The first such call says why on standard error.
///
///     hearth::Result<PGresult*> rows = hearth::cooperative([&] { return PQexec(db, sql); });
template <std::invocable F>
[[nodiscard]] auto cooperative(F&& fn) {
  using Outcome = decltype(detail::invoke_flattened(std::forward<F>(fn)));
  std::optional<Outcome> outcome;
  auto work = [&] { outcome.emplace(detail::invoke_flattened(std::forward<F>(fn))); };
  const Result<void> ran = detail::run_cooperative(
      [](void* own) { (*static_cast<decltype(work)*>(own))(); }, std::addressof(work));
  return outcome ? std::move(*outcome) : Outcome{unexpect, ran.error()};
}

}  // namespace hearth
