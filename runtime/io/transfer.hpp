// Blocking I/O for a caller that holds a Turn, through its worker's back end or on a plain thread.
#pragma once

#include <sys/uio.h>

#include <cerrno>
#include <cstddef>
#include <span>

#include "io/descriptor.hpp"
#include "io/file_request.hpp"

namespace hearth::detail {

// Lengths in a ring are 32 bits.
inline constexpr std::size_t max_transfer = std::size_t{1} << 30U;

std::errc wait_ready(Descriptor& descriptor, Direction direction) noexcept;

// Repeats `attempt` until it does not ask for a wait.
template <class Attempt>
IoResult when_ready(Descriptor& descriptor, Direction direction, Attempt attempt) noexcept {
  for (;;) {
    const IoResult result = attempt();
    if (result == -EINTR) continue;  // the edge that it was acting on will not come again
    if (result != -EAGAIN) return result;
    if (const std::errc error = wait_ready(descriptor, direction); error != no_error) {
      return failure(error);
    }
  }
}

IoResult receive(Descriptor& socket, std::span<std::byte> buffer) noexcept;
IoResult send(Descriptor& socket, std::span<const std::byte> data) noexcept;
IoResult send(Descriptor& socket, std::span<iovec> parts) noexcept;

// This needs no Turn.
IoResult perform(const FileRequest& request);

}  // namespace hearth::detail
