/// @file
/// Waiting on descriptors that another library owns, such as libpq, hiredis or libcurl.
///
/// These change nothing about a descriptor, and report its state as `poll` does: an error or a
/// hang-up counts as ready. They fail with `std::errc::timed_out` or `operation_canceled`. Closing
/// a descriptor does not end a wait on it; cancel the waiter first.
#pragma once

#include <poll.h>

#include <cstddef>
#include <hearth/result.hpp>
#include <span>

namespace hearth {

/// Waits until any of `descriptors` is ready, fills in each `revents`, and returns how many are.
Result<std::size_t> wait_ready(std::span<pollfd> descriptors);

/// Waits until a read would not block. Fails with `std::errc::bad_file_descriptor` if it is not
/// open.
Result<void> wait_readable(int descriptor);

/// Waits until a write would not block. Fails with `std::errc::bad_file_descriptor` if it is not
/// open.
Result<void> wait_writable(int descriptor);

}  // namespace hearth
