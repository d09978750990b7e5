// The wait behind <hearth/readiness.hpp>.
#pragma once

#include <poll.h>

#include <hearth/detail/time.hpp>
#include <span>

#include "io/result.hpp"

namespace hearth::detail {

// Whether a first look is likely to find anything, as it is not just after a request was sent.
enum class Outlook : bool { maybe_ready, not_ready };

// As poll(): how many are ready, or 0 at `until`. It fails at the caller's deadline or
// cancellation.
IoResult await_ready(std::span<pollfd> descriptors, Instant until, Outlook outlook) noexcept;

}  // namespace hearth::detail
