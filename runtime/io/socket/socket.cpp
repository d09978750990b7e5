#include "io/socket/socket.hpp"

#include <netinet/in.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <limits>

#include "os/error.hpp"
#include "sched/wait.hpp"

namespace hearth::detail {
namespace {

using namespace std::chrono_literals;

// Nothing signals that a Unix listener's backlog has room again.
constexpr Duration full_backlog_pause = 1ms;

constexpr Duration rebind_pause = 200us;

Descriptor::Kind kind_of(int family, int type) noexcept {
  return family != AF_UNIX && type == SOCK_STREAM ? Descriptor::Kind::tcp
                                                  : Descriptor::Kind::socket;
}

}  // namespace

Result<Socket> open_socket(int family, int type) {
  const long fd = os::checked(::socket(family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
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

Result<void> bind(Descriptor& socket, NativeAddress address) {
  socket.provenance = std::make_unique<Provenance>();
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
  socket.provenance->note_bound(hash_of(address));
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
    if (result == -EINPROGRESS || result == -EALREADY || result == -EINTR) {
      error = socket->await(Direction::write);
    } else if (result == -EAGAIN && address.family() == AF_UNIX) {
      error = socket->pause(Direction::write, full_backlog_pause);
    } else {
      return status_of(result == -EISCONN ? 0 : result);
    }
  }
}

}  // namespace hearth::detail
