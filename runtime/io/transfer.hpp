// Blocking I/O for a caller that holds a Turn, through its worker's back end or on a plain thread.
#pragma once

#include <cerrno>
#include <cstddef>
#include <span>

#include "io/descriptor.hpp"

namespace hearth::detail {

std::errc wait_ready(Descriptor& descriptor, Direction direction) noexcept;

// Repeats `attempt` until it does not ask for a wait.
template <class Attempt>
IoResult when_ready(Descriptor& descriptor, Direction direction, Attempt attempt) noexcept {
  for (;;) {
    const IoResult result = attempt();
    if (result != -EAGAIN && result != -EINTR) return result;
    if (const std::errc error = wait_ready(descriptor, direction); error != no_error) {
      return failure(error);
    }
  }
}

IoResult receive(Descriptor& socket, std::span<std::byte> buffer) noexcept;
IoResult send(Descriptor& socket, std::span<const std::byte> data) noexcept;

}  // namespace hearth::detail
