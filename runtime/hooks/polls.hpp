// The wait for descriptors that every hook makes.
#pragma once

#include "hooks/cooperation.hpp"
#include "io/readiness.hpp"

namespace hearth::detail {

// How many are ready, or 0 at `until`.
inline IoResult poll_as_fiber(Cooperation& self, std::span<pollfd> entries, Instant until,
                              Outlook outlook) noexcept {
  const IoResult ready = self.suspend([&] {
    const IoResult found = await_ready(entries, until, outlook);
    if (outlook == Outlook::maybe_ready || entries.size() != 1) give_way();
    return found;
  });
  return ready == -ETIMEDOUT || ready == -ECANCELED ? self.refuse() : ready;
}

}  // namespace hearth::detail
