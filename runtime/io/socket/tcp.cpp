#include <netinet/in.h>
#include <netinet/tcp.h>

#include <algorithm>
#include <functional>
#include <hearth/tcp.hpp>
#include <utility>

#include "io/socket/accept.hpp"
#include "io/socket/connect.hpp"
#include "os/error.hpp"

namespace hearth {

using detail::HandleAccess;
using detail::NativeAddress;
using detail::Socket;

namespace {

constexpr std::chrono::seconds usual_keep_alive{60};

// Three probes follow the idle time, a third of it apart.
template <class SetOption>
Result<void> keep_alive(std::chrono::seconds idle, SetOption set) noexcept {
  constexpr int probes = 3;
  const auto seconds = static_cast<int>(std::clamp<long>(idle.count(), 0, INT32_MAX));
  return set(IPPROTO_TCP, TCP_KEEPIDLE, seconds)
      .and_then([&] { return set(IPPROTO_TCP, TCP_KEEPINTVL, std::max(1, seconds / probes)); })
      .and_then([&] { return set(IPPROTO_TCP, TCP_KEEPCNT, probes); })
      .and_then([&] { return set(SOL_SOCKET, SO_KEEPALIVE, 1); });
}

// Accepted sockets inherit these from their listener. One that another has set up may have probes
// of its own.
void apply_defaults(int socket, bool is_foreign) noexcept {
  detail::set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
  if (!is_foreign || detail::get_option(socket, SOL_SOCKET, SO_KEEPALIVE) == 0)
    keep_alive(usual_keep_alive, std::bind_front(detail::set_option, socket));
  detail::set_option(socket, IPPROTO_TCP, TCP_INQ, 1);
}

// TCP_INQ is set last, and hardly by anyone else.
bool has_defaults(int socket) noexcept {
  return detail::get_option(socket, IPPROTO_TCP, TCP_INQ) == 1;
}

}  // namespace

TcpStream TcpStream::from(Socket socket, const Address& local, const Address& peer) noexcept {
  auto stream = HandleAccess::wrap<TcpStream>(std::move(socket));
  stream.local_ = local;
  stream.peer_ = peer;
  return stream;
}

TcpStream TcpStream::from_connected(detail::Connected made) noexcept {
  apply_defaults(made.socket->fd(), made.socket->provenance != nullptr);
  return from(std::move(made.socket), made.local, made.peer);
}

Result<TcpStream> TcpStream::connect(std::string_view address) {
  return resolve(address).and_then(detail::connect_to_any).transform(from_connected);
}

Result<TcpStream> TcpStream::connect(const Address& address) {
  return detail::connect_tcp(address).transform(from_connected);
}

Result<TcpStream> TcpStream::adopt(int descriptor) {
  NativeAddress peer;
  const long connected = detail::os::checked(::getpeername(descriptor, peer.get(), &peer.size));
  if (connected < 0) return detail::error_of(connected);
  return detail::adopt_socket(descriptor, {AF_INET, AF_INET6}, SOCK_STREAM, detail::Role::plain)
      .transform([&](Socket socket) {
        return from_connected(
            {std::move(socket), NativeAddress::local_of(descriptor), peer.portable()});
      });
}

Result<void> TcpStream::set_no_delay(bool on) noexcept {
  return set_option(IPPROTO_TCP, TCP_NODELAY, on ? 1 : 0);
}

Result<void> TcpStream::set_keep_alive(std::optional<std::chrono::seconds> idle) noexcept {
  if (!idle) return set_option(SOL_SOCKET, SO_KEEPALIVE, 0);
  return keep_alive(*idle, std::bind_front(&Handle::set_option, this));
}

TcpListener TcpListener::from(Socket socket) noexcept {
  apply_defaults(socket->fd(), true);
  const Address local = NativeAddress::local_of(socket->fd());
  auto listener = HandleAccess::wrap<TcpListener>(std::move(socket));
  listener.local_ = local;
  return listener;
}

Result<TcpListener> TcpListener::bind(std::string_view address, const BindOptions& options) {
  return detail::address_to_bind(address).and_then(
      [&](const Address& found) { return bind(found, options); });
}

Result<TcpListener> TcpListener::bind(const Address& address, const BindOptions& options) {
  return detail::bind_ip(address, SOCK_STREAM, options)
      .transform(from)
      .and_then([&](TcpListener listener) {
        return detail::listen(*HandleAccess::of(listener), options.backlog).transform([&] {
          return std::move(listener);
        });
      });
}

Result<TcpListener> TcpListener::adopt(int descriptor) {
  return detail::adopt_socket(descriptor, {AF_INET, AF_INET6}, SOCK_STREAM, detail::Role::listener)
      .transform([](Socket socket) {
        socket->has_older_connections = true;
        return from(std::move(socket));
      });
}

Result<TcpStream> TcpListener::accept() { return take(detail::AcceptMode::waits); }

// Connections leave the queue in order, so the first that has inherited the defaults ends the older
// ones. The flag is read beforehand, since another fiber may meanwhile take that first.
Result<TcpStream> TcpListener::take(detail::AcceptMode mode) {
  detail::Descriptor* listener = HandleAccess::of(*this);
  const bool may_be_older = listener != nullptr && listener->has_older_connections;
  NativeAddress peer;
  return detail::accept(listener, peer, mode).transform([&](Socket socket) {
    if (may_be_older && has_defaults(socket->fd())) {
      listener->has_older_connections = false;
    } else if (may_be_older) {
      apply_defaults(socket->fd(), true);
    }
    const Address local = NativeAddress::local_of(socket->fd());
    return TcpStream::from(std::move(socket), local, peer.portable());
  });
}

}  // namespace hearth
