#include <netinet/in.h>
#include <netinet/tcp.h>

#include <hearth/tcp.hpp>
#include <utility>

#include "io/socket.hpp"

namespace hearth {
namespace {

using detail::NativeAddress;

// Accepted sockets inherit the option from their listener.
Result<detail::Socket> open_tcp(const NativeAddress& address) {
  Result<detail::Socket> socket = detail::open_socket(address.family(), SOCK_STREAM);
  if (socket) detail::set_option((*socket)->fd(), IPPROTO_TCP, TCP_NODELAY, 1);
  return socket;
}

}  // namespace

TcpStream::TcpStream() noexcept = default;
TcpStream::TcpStream(TcpStream&& other) noexcept = default;
TcpStream& TcpStream::operator=(TcpStream&& other) noexcept = default;
TcpStream::~TcpStream() = default;

TcpStream::TcpStream(detail::Socket socket, const Address& peer) noexcept
    : socket_{std::move(socket)}, local_{NativeAddress::local_of(socket_->fd())}, peer_{peer} {}

Result<TcpStream> TcpStream::connect(std::string_view address) {
  return Address::parse(address).and_then([](const Address& parsed) { return connect(parsed); });
}

Result<TcpStream> TcpStream::connect(const Address& address) {
  const NativeAddress native{address};
  Result<detail::Socket> socket = open_tcp(native);
  if (!socket) return socket.error();
  return detail::connect(**socket, native).transform([&] {
    return TcpStream{std::move(*socket), address};
  });
}

Result<std::size_t> TcpStream::read(std::span<std::byte> buffer) {
  return detail::read_some(socket_.get(), buffer);
}

Result<std::size_t> TcpStream::write(std::span<const std::byte> data) {
  return detail::write_some(socket_.get(), data);
}

Result<void> TcpStream::write_all(std::span<const std::byte> data) {
  return detail::write_all(socket_.get(), data);
}

void TcpStream::close() noexcept {
  if (socket_) socket_->close();
}

TcpListener::TcpListener() noexcept = default;
TcpListener::TcpListener(TcpListener&& other) noexcept = default;
TcpListener& TcpListener::operator=(TcpListener&& other) noexcept = default;
TcpListener::~TcpListener() = default;

Result<TcpListener> TcpListener::bind(std::string_view address) {
  return Address::parse(address).and_then([](const Address& parsed) { return bind(parsed); });
}

Result<TcpListener> TcpListener::bind(const Address& address) {
  const NativeAddress native{address};
  Result<detail::Socket> socket = open_tcp(native);
  if (!socket) return socket.error();
  // A restarted server must not have to wait for its old connections to time out.
  detail::set_option((*socket)->fd(), SOL_SOCKET, SO_REUSEADDR, 1);
  return detail::bind_and_listen(**socket, native).transform([&] {
    TcpListener listener;
    listener.local_ = NativeAddress::local_of((*socket)->fd());
    listener.socket_ = std::move(*socket);
    return listener;
  });
}

Result<TcpStream> TcpListener::accept() {
  NativeAddress peer;
  return detail::accept(socket_.get(), peer).transform([&](detail::Socket socket) {
    return TcpStream{std::move(socket), peer.portable()};
  });
}

void TcpListener::close() noexcept {
  if (socket_) socket_->close();
}

}  // namespace hearth
