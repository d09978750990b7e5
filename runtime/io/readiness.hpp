// Waits for any descriptors, such as those behind <hearth/readiness.hpp>.
#pragma once

#include <poll.h>

#include <hearth/detail/time.hpp>
#include <span>
#include <system_error>

#include "io/backend/edges.hpp"
#include "io/result.hpp"

namespace hearth::detail {

struct Interest {
  int fd;        // a negative one is ignored
  short events;  // as poll() numbers them, POLLPRI and POLLRDHUP included
  Edges::Mark since;
};

// For a fiber. Waits until one of them has had an edge, for its events, since its mark, which the
// caller took before the attempt that failed. It may also return early for no reason. Otherwise it
// returns as block() with Interrupt::cancel_or_deadline does, or std::errc::not_supported if epoll
// cannot watch one of them or memory is short. With an empty span it just sleeps. For up to 16
// interests it does not allocate.
//
// Subscribing counts as an edge for what is ready already. A wait subscribes unless its custody is
// until_forgotten and an earlier such wait has left the descriptor in this worker's set.
std::errc await_edge(std::span<const Interest> interests, Custody custody, Instant until) noexcept;

// Whether a first look is likely to find anything, as it is not just after a request was sent.
enum class ReadinessHint : bool { maybe_ready, not_ready };

// As poll(): how many are ready, or 0 at `until`. It fails at the caller's deadline or
// cancellation.
IoResult await_ready(std::span<pollfd> descriptors, Instant until, ReadinessHint hint) noexcept;

}  // namespace hearth::detail
