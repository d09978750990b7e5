#include "io/transfer.hpp"

#include <sys/socket.h>

#include <algorithm>
#include <csignal>
#include <hearth/blocking.hpp>

#include "io/backend.hpp"
#include "os/error.hpp"
#include "sched/wait.hpp"

namespace hearth::detail {
namespace {

// Before Linux 6.18 pipes have nothing like MSG_NOSIGNAL, so the signal is blocked for the call and
// then consumed.
IoResult write_to_pipe(Descriptor& pipe, std::span<const iovec> parts) noexcept {
  constexpr int rwf_nosignal = 0x100;
  const int fd = pipe.fd();
  if (!pipe.raises_sigpipe) {
    const IoResult result =
        os::checked(::pwritev2(fd, parts.data(), static_cast<int>(parts.size()), -1, rwf_nosignal));
    pipe.raises_sigpipe = result == -EOPNOTSUPP || result == -ENOSYS || result == -EINVAL;
    if (!pipe.raises_sigpipe) return result;
  }
  sigset_t only_sigpipe;
  sigset_t before;
  sigemptyset(&only_sigpipe);
  sigaddset(&only_sigpipe, SIGPIPE);
  ::pthread_sigmask(SIG_BLOCK, &only_sigpipe, &before);
  const IoResult result = os::checked(::writev(fd, parts.data(), static_cast<int>(parts.size())));
  if (const timespec at_once{}; result == -EPIPE) ::sigtimedwait(&only_sigpipe, nullptr, &at_once);
  ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return result;
}

Backend& backend_of(const Worker& worker) noexcept {
  return static_cast<Backend&>(poller_of(worker));
}

}  // namespace

IoResult receive_now(const Descriptor& socket, std::span<std::byte> buffer) noexcept {
  return os::checked(::recv(socket.fd(), buffer.data(), buffer.size(), 0));
}

IoResult send_now(const Descriptor& socket, std::span<const std::byte> data) noexcept {
  return os::checked(::send(socket.fd(), data.data(), data.size(), MSG_NOSIGNAL));
}

std::errc wait_ready(Descriptor& descriptor, Direction direction) noexcept {
  const Worker* worker = fiber_worker();
  return worker != nullptr ? backend_of(*worker).wait_ready(descriptor, direction)
                           : descriptor.poll(direction);
}

IoResult receive(Descriptor& socket, std::span<std::byte> buffer) noexcept {
  buffer = buffer.first(std::min(buffer.size(), max_transfer));
  const IoResult result = when_ready(socket, Direction::read, [&] {
    if (socket.kind() == Descriptor::Kind::pipe)
      return os::checked(::read(socket.fd(), buffer.data(), buffer.size()));
    const Worker* worker = fiber_worker();
    return worker != nullptr ? backend_of(*worker).receive(socket, buffer, outlook(*worker))
                             : receive_now(socket, buffer);
  });
  // Other kinds of stream also cut a read short at the edge of a message.
  socket.drained =
      socket.kind() == Descriptor::Kind::tcp && result > 0 && result < std::ssize(buffer);
  return result;
}

IoResult send(Descriptor& socket, std::span<const std::byte> data) noexcept {
  data = data.first(std::min(data.size(), max_transfer));
  if (socket.kind() == Descriptor::Kind::pipe) {
    iovec whole{const_cast<std::byte*>(data.data()), data.size()};
    return send(socket, std::span{&whole, 1});
  }
  return when_ready(socket, Direction::write, [&] {
    const Worker* worker = fiber_worker();
    if (worker == nullptr) return send_now(socket, data);
    return backend_of(*worker).send(socket, data, outlook(*worker));
  });
}

IoResult send(Descriptor& socket, std::span<iovec> parts) noexcept {
  return when_ready(socket, Direction::write, [&] {
    if (socket.kind() == Descriptor::Kind::pipe) return write_to_pipe(socket, parts);
    msghdr message{};
    message.msg_iov = parts.data();
    message.msg_iovlen = parts.size();
    return os::checked(::sendmsg(socket.fd(), &message, MSG_NOSIGNAL));
  });
}

IoResult perform(const FileRequest& request) {
  // A ring does not wait for a file that is opened non-blocking, and says so with -EAGAIN.
  for (bool again = false;; again = true) {
    if (const std::errc error = interruption(); error != no_error) return failure(error);
    const Worker* worker = fiber_worker();
    IoResult result = 0;
    if (worker != nullptr && !again) {
      result = backend_of(*worker).perform(request);
      if (result == -EAGAIN) continue;
    } else {
      result = perform_blocking(request);
    }
    if (result != -EINTR) return result;
  }
}

IoResult perform_blocking(const FileRequest& request) {
  const Result<IoResult> result = blocking([&] { return request.perform(); });
  return result ? *result : -result.error().value();
}

}  // namespace hearth::detail
