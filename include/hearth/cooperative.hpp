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

/// Runs `fn` on the calling fiber, where libc's waits then suspend the fiber instead of its thread:
/// `poll`, `select` and `epoll_wait`; a socket's `connect`, `accept`, reads and writes, with their
/// timeouts; sleeps; name lookups; and pthread's condition variables and locks. Returns a Result of
/// the value of `fn`, or its own Result, and lets its exception through.
///
/// The fiber stays on its worker meanwhile, so the addresses of `errno` and of thread-locals hold.
/// Other fibers run there during a wait, and may change a thread-local's value. A `send` with
/// just `MSG_NOSIGNAL` may wait briefly even on a non-blocking socket, to share a system call.
///
/// A deadline or cancellation fails this call only before `fn` has started. After that it fails
/// the waits inside, with `ECANCELED`, or `ETIMEDOUT` from a condition variable, which `fn` reports
/// in its own way. Discard its connection then, since the reply may still come. A wait for a lock
/// is not interrupted. Calls nest. On a plain thread `fn` simply runs.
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
