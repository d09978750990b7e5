/// @file
/// Waiting on descriptors that another library owns, such as libpq, hiredis or libcurl.
///
/// These change nothing about a descriptor, and report its state as `poll` does: an error or a
/// hang-up counts as ready. They fail with `std::errc::timed_out` or `operation_canceled`.
///
/// Closing one of hearth's own streams ends a fiber's wait on its number, which is then reported as
/// not open, unless the number has been reused. Do not rely on any other close to end a wait;
/// cancel the waiter first.
#pragma once

#include <poll.h>

#include <chrono>
#include <cstddef>
#include <hearth/detail/time.hpp>
#include <hearth/result.hpp>
#include <span>

namespace hearth {

namespace detail {
Result<std::size_t> poll_for(std::span<pollfd> descriptors, Duration span);
}  // namespace detail

/// Waits until any of `descriptors` is ready, fills in each `revents`, and returns how many are.
Result<std::size_t> wait_ready(std::span<pollfd> descriptors);

/// The same for a library with timers of its own: as `poll` does, returns 0 once `span` has passed.
/// Only the caller's deadline gives `std::errc::timed_out`.
template <class Rep, class Period>
[[nodiscard]] Result<std::size_t> poll_for(std::span<pollfd> descriptors,
                                           std::chrono::duration<Rep, Period> span) {
  return detail::poll_for(descriptors, detail::saturate(span));
}

/// Waits until a read would not block. Fails with `std::errc::bad_file_descriptor` if it is not
/// open.
Result<void> wait_readable(int descriptor);

/// Waits until a write would not block. Fails with `std::errc::bad_file_descriptor` if it is not
/// open.
Result<void> wait_writable(int descriptor);

/// Whether an idle socket is fit for a request: it is open, its peer has not closed or reset it,
/// and no bytes wait on it. It neither waits nor reads, and cannot see what a library has buffered.
/// Bytes that a server may send unasked, such as TLS's session tickets, count too.
[[nodiscard]] inline bool is_quiet(int descriptor) noexcept {
  pollfd state{descriptor, POLLIN, 0};
  return descriptor >= 0 && ::poll(&state, 1, 0) == 0;
}

}  // namespace hearth
