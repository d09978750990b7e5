// Reads and writes that wait, for a caller that holds a Turn.
//
// A send is made by the caller or, while that waits, by a poller that has several to make.
// Nothing is read ahead, and what was written is in the kernel, so a handle can be released or lent
// at any moment.
#pragma once

#include <sys/socket.h>
#include <sys/uio.h>

#include <cerrno>
#include <cstddef>
#include <span>

#include "io/descriptor.hpp"

namespace hearth::detail {

// Repeats `attempt` until it does not ask for a wait.
template <class Attempt>
IoResult when_ready(Descriptor& descriptor, Direction direction, Attempt attempt) noexcept {
  for (;;) {
    const IoResult result = attempt();
    if (result == -EINTR) continue;  // the edge that it was acting on will not come again
    if (result != -EAGAIN) return result;
    if (const std::errc error = descriptor.await(direction); error != no_error)
      return failure(error);
  }
}

IoResult receive(Descriptor& stream, std::span<std::byte> buffer) noexcept;
IoResult send(Descriptor& stream, std::span<iovec> parts) noexcept;

inline IoResult send(Descriptor& stream, std::span<const std::byte> data) noexcept {
  iovec whole{const_cast<std::byte*>(data.data()), data.size()};
  return send(stream, std::span{&whole, 1});
}

// One pwritev2() with those flags, which raises no SIGPIPE. It returns -EOPNOTSUPP only if the
// kernel lacks one of the caller's flags for this file.
IoResult write_without_signal(int fd, std::span<const iovec> parts, int rwf_flags) noexcept;

// Before that wait, of a TCP connection's waits for input. Now and then, while the scheduler cares,
// it tells it where the packets arrive, and may then return on another worker.
void report_incoming_cpu(int socket, unsigned wait) noexcept;

class Backend;

// The back end whose next poll should send the calling fiber's message with others', if any.
Backend* batch_for(const msghdr& message) noexcept;

}  // namespace hearth::detail
