// Taking connections from a listener.
#pragma once

#include "io/socket/socket.hpp"

namespace hearth::detail {

// Any number of callers may take queued connections at once. Only their waiting takes turns.
Result<Socket> accept(Descriptor* listener, NativeAddress& peer, AcceptMode mode);

// Whether accept() failed for want of descriptors or memory.
bool is_exhaustion(std::error_code error) noexcept;

}  // namespace hearth::detail
