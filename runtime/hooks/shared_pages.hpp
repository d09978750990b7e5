// Which memory may be shared with another process.
//
// libstdc++'s futures, semaphores and barriers do not say that their futexes are private, though
// they nearly always are. The answer errs only towards "shared", which leaves a futex to the
// kernel.
#pragma once

#include "hooks/call.hpp"

namespace hearth::detail::shared_pages {

// Before any call is caught.
void find_existing();

// Whether the call maps such memory, and making one that does.
bool are_mapped_by(const Call& call) noexcept;
long map(const Call& call) noexcept;

bool may_include(const void* address) noexcept;

}  // namespace hearth::detail::shared_pages
