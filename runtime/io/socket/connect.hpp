// Making TCP connections.
#pragma once

#include <span>

#include "io/socket/socket.hpp"

namespace hearth::detail {

struct Connected {
  Socket socket;
  Address local;
  Address peer;
};

Result<Connected> connect_tcp(const Address& address);

// Tries the addresses as RFC 8305 does: the families take turns, and each attempt begins when the
// one before fails or is slow. The first to succeed wins. Otherwise it returns the last error.
Result<Connected> connect_to_any(std::span<const Address> addresses);

}  // namespace hearth::detail
