// Connections that have both their ends in this process.
//
// A sender wakes the other end's reader ahead of epoll, whose event still follows if the bytes are
// left unread. A wake promises only that the reader should try again, so a wrong link costs a try.
#pragma once

#include <cstdint>

#include "io/descriptor.hpp"

namespace hearth::detail {

void link_ends(Edges& one, Edges& other) noexcept;

// For each connected IP socket. The second end to come finds the first, by their ports.
void look_for_other_end(const Descriptor& socket, std::uint16_t own_port,
                        std::uint16_t peers_port) noexcept;

// The same for any socket, if it is a connected one.
void look_for_other_end(const Descriptor& socket) noexcept;

// Null unless it is known.
inline Edges* other_end_of(const Descriptor& end) noexcept {
  Edges* other = end.edges().other_end.load(std::memory_order_acquire);
  const bool is_mutual =
      other != nullptr && other->other_end.load(std::memory_order_relaxed) == &end.edges();
  return is_mutual ? other : nullptr;
}

// After bytes have been sent from `end`.
void wake_other_end(const Descriptor& end) noexcept;

}  // namespace hearth::detail
