// Closing the kinds of descriptor whose close can block, without holding a worker.
#pragma once

#include "os/fd.hpp"

namespace hearth::detail {

// Whether a TCP socket has SO_LINGER set so that its close waits for the peer.
bool lingers(int socket) noexcept;

// The calling fiber waits as the kernel would, until its deadline or cancellation at the latest.
void close_lingering(os::Fd socket) noexcept;

// The last close of a large file that has been removed frees all its pages, so a helper thread
// makes it. The calling fiber is never suspended: it may hold a thread's lock.
void close_file(os::Fd file) noexcept;

}  // namespace hearth::detail
