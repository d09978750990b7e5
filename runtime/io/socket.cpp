#include "io/socket.hpp"

#include <fcntl.h>
#include <netinet/in.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <limits>

#include "io/transfer.hpp"
#include "os/error.hpp"
#include "sched/wait.hpp"

namespace hearth::detail {
namespace {

using namespace std::chrono_literals;

constexpr int socket_flags = SOCK_NONBLOCK | SOCK_CLOEXEC;

// The pause before an accept that follows one that ran out of resources. A loop that merely retries
// would otherwise spin, since the connection stays queued.
constexpr Duration exhaustion_pause = 10ms;

// Nothing signals that a Unix listener's backlog has room again.
constexpr Duration full_backlog_pause = 1ms;

constexpr Duration rebind_pause = 200us;

bool is_one_of(IoResult result, std::initializer_list<int> errors) noexcept {
  return std::ranges::find(errors, -result) != errors.end();
}

// These concern a connection that failed while it was queued, not the listener.
bool is_peers_fault(IoResult result) noexcept {
  return is_one_of(result, {ECONNABORTED, EPROTO, ENETDOWN, ENETUNREACH, EHOSTDOWN, EHOSTUNREACH,
                            ENONET, ENOPROTOOPT});
}

Descriptor::Kind kind_of(int family, int type) noexcept {
  return family != AF_UNIX && type == SOCK_STREAM ? Descriptor::Kind::tcp
                                                  : Descriptor::Kind::socket;
}

std::errc pause(Descriptor& socket, Direction direction, Duration length) noexcept {
  Waiter alone;
  static_cast<void>(socket.block(direction, alone, from_now(length)));
  return socket.interruption();
}

}  // namespace

Result<Socket> open_socket(int family, int type) {
  const long fd = os::checked(::socket(family, type | socket_flags, 0));
  if (fd < 0) return error_of(fd);
  return std::make_unique<Descriptor>(os::Fd{static_cast<int>(fd)}, kind_of(family, type));
}

Result<void> set_option(int socket, int level, int name, int value) noexcept {
  return status_of(os::checked(::setsockopt(socket, level, name, &value, sizeof value)));
}

Result<int> get_option(int socket, int level, int name) noexcept {
  int value = 0;
  socklen_t size = sizeof value;
  const long result = os::checked(::getsockopt(socket, level, name, &value, &size));
  return status_of(result).transform([&] { return value; });
}

Result<std::unique_ptr<Descriptor>> adopt(int fd, Descriptor::Kind kind) {
  const long flags = os::checked(::fcntl(fd, F_GETFL));
  if (flags < 0) return error_of(flags);
  auto descriptor = std::make_unique<Descriptor>(os::Fd{fd}, kind);
  descriptor->adopted_nonblocking = (flags & O_NONBLOCK) != 0;
  os::set_nonblocking(fd, kind != Descriptor::Kind::file);
  return descriptor;
}

Result<Socket> adopt_socket(int fd, std::initializer_list<int> families, int type, Role role) {
  const Result<int> family = get_option(fd, SOL_SOCKET, SO_DOMAIN);
  if (!family) return family.error();
  if (std::ranges::count(families, *family) == 0) return std::errc::address_family_not_supported;
  if (get_option(fd, SOL_SOCKET, SO_TYPE) != type) return std::errc::wrong_protocol_type;
  if (get_option(fd, SOL_SOCKET, SO_ACCEPTCONN) != (role == Role::listener ? 1 : 0)) {
    return std::errc::invalid_argument;
  }
  return adopt(fd, kind_of(*family, type));
}

Result<Socket> bind_ip(const Address& address, int type, const BindOptions& options) {
  const NativeAddress native{address};
  Result<Socket> socket = open_socket(native.family(), type);
  if (!socket) return socket;
  const int fd = (*socket)->fd();
  // A restarted server must not have to wait for its old connections to time out.
  if (type == SOCK_STREAM) set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
  if (options.reuse_port) set_option(fd, SOL_SOCKET, SO_REUSEPORT, 1);
  if (address.is_ipv6()) set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, options.ipv6_only ? 1 : 0);
  return bind(**socket, native).transform([&] { return std::move(*socket); });
}

Result<Address> address_to_bind(std::string_view text) {
  return Address::parse(text).or_else([&](std::error_code /*error*/) {
    return resolve(text).transform([](const std::vector<Address>& all) { return all.front(); });
  });
}

Result<void> bind(Descriptor& socket, NativeAddress address) noexcept {
  const auto attempt = [&] {
    return os::checked(::bind(socket.fd(), address.get(), address.size));
  };
  const Instant give_up_at = lingers_until(hash_of(address));
  IoResult result = attempt();
  while (result == -EADDRINUSE && current_time() < give_up_at) {
    Waiter alone;
    static_cast<void>(block(Awaiting::close, alone, Interrupt::none, from_now(rebind_pause)));
    result = attempt();
  }
  if (result < 0) return error_of(result);
  if (address.family() != AF_UNIX) ::getsockname(socket.fd(), address.get(), &address.size);
  socket.bound_to = hash_of(address);
  return {};
}

// The kernel lowers the backlog to net.core.somaxconn.
Result<void> listen(const Descriptor& socket, std::optional<int> backlog) noexcept {
  return status_of(
      os::checked(::listen(socket.fd(), backlog.value_or(std::numeric_limits<int>::max()))));
}

// Calling connect() again reports how the first call is getting on.
Result<void> connect(Descriptor* socket, NativeAddress address) noexcept {
  const Descriptor::Turn turn{socket, Direction::write};
  for (std::errc error = turn.error();;) {
    if (error != no_error) return error;
    const IoResult result = os::checked(::connect(socket->fd(), address.get(), address.size));
    if (is_one_of(result, {EINPROGRESS, EALREADY, EINTR})) {
      error = wait_ready(*socket, Direction::write);
    } else if (result == -EAGAIN && address.family() == AF_UNIX) {
      error = pause(*socket, Direction::write, full_backlog_pause);
    } else {
      return status_of(result == -EISCONN ? 0 : result);
    }
  }
}

Result<Socket> accept(Descriptor* listener, NativeAddress& peer) {
  const Descriptor::Turn turn{listener, Direction::read};
  if (turn.error() != no_error) return turn.error();
  if (listener->exhausted) {
    const std::errc error = pause(*listener, Direction::read, exhaustion_pause);
    if (error != no_error) return error;
  }
  IoResult fd = 0;
  do {
    fd = when_ready(*listener, Direction::read, [&] {
      peer = {};
      return os::checked(::accept4(listener->fd(), peer.get(), &peer.size, socket_flags));
    });
  } while (is_peers_fault(fd));
  listener->exhausted = is_exhaustion(status_of(fd).error());
  if (fd < 0) return error_of(fd);
  return std::make_unique<Descriptor>(os::Fd{static_cast<int>(fd)}, listener->kind());
}

bool is_exhaustion(std::error_code error) noexcept {
  return is_one_of(-error.value(), {EMFILE, ENFILE, ENOBUFS, ENOMEM});
}

}  // namespace hearth::detail
