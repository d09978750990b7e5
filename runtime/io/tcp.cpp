#include <netinet/in.h>
#include <netinet/tcp.h>

#include <algorithm>
#include <hearth/tcp.hpp>
#include <utility>

#include "io/socket.hpp"
#include "os/error.hpp"

namespace hearth {

using detail::HandleAccess;
using detail::NativeAddress;
using detail::Socket;

TcpStream TcpStream::from(Socket socket, const Address& peer) noexcept {
  const Address local = NativeAddress::local_of(socket->fd());
  auto stream = HandleAccess::wrap<TcpStream>(std::move(socket));
  stream.local_ = local;
  stream.peer_ = peer;
  return stream;
}

Result<TcpStream> TcpStream::connect(std::string_view address) {
  const Result<std::vector<Address>> candidates = resolve(address);
  if (!candidates) return candidates.error();
  Result<TcpStream> stream = std::errc::host_unreachable;
  for (const Address& candidate : *candidates) {
    stream = connect(candidate);
    if (stream) break;
  }
  return stream;
}

Result<TcpStream> TcpStream::connect(const Address& address) {
  const NativeAddress native{address};
  return detail::open_socket(native.family(), SOCK_STREAM).and_then([&](Socket socket) {
    detail::set_option(socket->fd(), IPPROTO_TCP, TCP_NODELAY, 1);
    return detail::connect(socket.get(), native).transform([&] {
      return from(std::move(socket), address);
    });
  });
}

Result<TcpStream> TcpStream::adopt(int descriptor) {
  NativeAddress peer;
  const long connected = detail::os::checked(::getpeername(descriptor, peer.get(), &peer.size));
  if (connected < 0) return detail::error_of(connected);
  return detail::adopt_socket(descriptor, {AF_INET, AF_INET6}, SOCK_STREAM, detail::Role::plain)
      .transform([&](Socket socket) {
        detail::set_option(descriptor, IPPROTO_TCP, TCP_NODELAY, 1);
        return from(std::move(socket), peer.portable());
      });
}

Result<void> TcpStream::set_no_delay(bool on) noexcept {
  return set_option(IPPROTO_TCP, TCP_NODELAY, on ? 1 : 0);
}

// Three probes follow the idle time, a third of it apart.
Result<void> TcpStream::set_keep_alive(std::optional<std::chrono::seconds> idle) noexcept {
  if (!idle) return set_option(SOL_SOCKET, SO_KEEPALIVE, 0);
  constexpr int probes = 3;
  const auto seconds = static_cast<int>(std::clamp<long>(idle->count(), 0, INT32_MAX));
  return set_option(IPPROTO_TCP, TCP_KEEPIDLE, seconds)
      .and_then(
          [&] { return set_option(IPPROTO_TCP, TCP_KEEPINTVL, std::max(1, seconds / probes)); })
      .and_then([&] { return set_option(IPPROTO_TCP, TCP_KEEPCNT, probes); })
      .and_then([&] { return set_option(SOL_SOCKET, SO_KEEPALIVE, 1); });
}

// Accepted sockets inherit no-delay from their listener.
TcpListener TcpListener::from(Socket socket) noexcept {
  detail::set_option(socket->fd(), IPPROTO_TCP, TCP_NODELAY, 1);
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
      .transform(from);
}

Result<TcpStream> TcpListener::accept() {
  NativeAddress peer;
  return detail::accept(HandleAccess::of(*this), peer).transform([&](Socket socket) {
    return TcpStream::from(std::move(socket), peer.portable());
  });
}

}  // namespace hearth
