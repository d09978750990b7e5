#include "io/socket.hpp"

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <limits>

#include "io/transfer.hpp"
#include "os/error.hpp"
#include "sched/wait.hpp"

namespace hearth::detail {
namespace {

constexpr int socket_flags = SOCK_NONBLOCK | SOCK_CLOEXEC;

// The pause before an accept that follows one that ran out of resources. A loop that merely retries
// would otherwise spin, since the connection stays queued.
constexpr Duration exhaustion_pause = std::chrono::milliseconds{10};

Result<void> status_of(long result) noexcept {
  if (result < 0) return error_of(result);
  return {};
}

Result<std::size_t> count_of(IoResult result) noexcept {
  if (result < 0) return error_of(result);
  return static_cast<std::size_t>(result);
}

bool is_one_of(IoResult result, std::initializer_list<int> errors) noexcept {
  return std::ranges::find(errors, -result) != errors.end();
}

// These concern a connection that failed while it was queued, not the listener.
bool is_peers_fault(IoResult result) noexcept {
  return is_one_of(result, {ECONNABORTED, EPROTO, ENETDOWN, ENETUNREACH, EHOSTDOWN, EHOSTUNREACH,
                            ENONET, ENOPROTOOPT});
}

}  // namespace

Result<Socket> open_socket(int family, int type) {
  const long fd = os::checked(::socket(family, type | socket_flags, 0));
  if (fd < 0) return error_of(fd);
  return std::make_unique<Descriptor>(os::Fd{static_cast<int>(fd)});
}

Result<void> set_option(int socket, int level, int name, int value) noexcept {
  return status_of(os::checked(::setsockopt(socket, level, name, &value, sizeof value)));
}

Result<void> bind_and_listen(const Descriptor& socket, NativeAddress address) noexcept {
  const long bound = os::checked(::bind(socket.fd(), address.get(), address.size));
  if (bound < 0) return error_of(bound);
  // The kernel lowers the backlog to net.core.somaxconn.
  return status_of(os::checked(::listen(socket.fd(), std::numeric_limits<int>::max())));
}

// Calling connect() again reports how the first call is getting on.
Result<void> connect(Descriptor& socket, NativeAddress address) noexcept {
  const Descriptor::Turn turn{&socket, Direction::write};
  if (turn.error() != no_error) return turn.error();
  return status_of(when_ready(socket, Direction::write, [&]() -> IoResult {
    const IoResult result = os::checked(::connect(socket.fd(), address.get(), address.size));
    if (result == -EISCONN) return 0;
    return is_one_of(result, {EINPROGRESS, EALREADY}) ? -EAGAIN : result;
  }));
}

Result<Socket> accept(Descriptor* listener, NativeAddress& peer) {
  const Descriptor::Turn turn{listener, Direction::read};
  if (turn.error() != no_error) return turn.error();
  if (listener->exhausted) {
    Waiter alone;
    static_cast<void>(listener->block(Direction::read, alone, current_time() + exhaustion_pause));
    if (const std::errc error = listener->interruption(); error != no_error) return error;
  }
  IoResult fd = 0;
  do {
    fd = when_ready(*listener, Direction::read, [&] {
      peer = {};
      return os::checked(::accept4(listener->fd(), peer.get(), &peer.size, socket_flags));
    });
  } while (is_peers_fault(fd));
  listener->exhausted = is_one_of(fd, {EMFILE, ENFILE, ENOBUFS, ENOMEM});
  if (fd < 0) return error_of(fd);
  return std::make_unique<Descriptor>(os::Fd{static_cast<int>(fd)});
}

Result<std::size_t> read_some(Descriptor* socket, std::span<std::byte> buffer) noexcept {
  const Descriptor::Turn turn{socket, Direction::read};
  if (turn.error() != no_error) return turn.error();
  return count_of(buffer.empty() ? 0 : receive(*socket, buffer));
}

Result<std::size_t> write_some(Descriptor* socket, std::span<const std::byte> data) noexcept {
  const Descriptor::Turn turn{socket, Direction::write};
  if (turn.error() != no_error) return turn.error();
  if (socket->torn) return std::errc::broken_pipe;
  return count_of(data.empty() ? 0 : send(*socket, data));
}

Result<void> write_all(Descriptor* socket, std::span<const std::byte> data) noexcept {
  const Descriptor::Turn turn{socket, Direction::write};
  if (turn.error() != no_error) return turn.error();
  if (socket->torn) return std::errc::broken_pipe;
  while (!data.empty()) {
    const IoResult sent = send(*socket, data);
    if (sent < 0) return error_of(sent);
    data = data.subspan(static_cast<std::size_t>(sent));
    socket->torn = !data.empty();
    if (socket->torn) {
      if (const std::errc error = socket->interruption(); error != no_error) return error;
      give_way();
    }
  }
  return {};
}

}  // namespace hearth::detail
