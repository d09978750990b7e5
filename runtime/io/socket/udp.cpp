#include <algorithm>
#include <hearth/udp.hpp>

#include "io/socket/socket.hpp"
#include "io/transfer.hpp"
#include "os/error.hpp"

namespace hearth {
namespace {

using detail::Descriptor;
using detail::Direction;
using detail::HandleAccess;
using detail::NativeAddress;

Result<void> send_datagram(Descriptor* socket, std::span<const std::byte> data, const sockaddr* to,
                           socklen_t to_size) {
  const Descriptor::Turn turn{socket, Direction::write};
  if (turn.error() != detail::no_error) return turn.error();
  return detail::status_of(detail::when_ready(*socket, Direction::write, [&] {
    return detail::os::checked(
        ::sendto(socket->fd(), data.data(), data.size(), MSG_NOSIGNAL | MSG_DONTWAIT, to, to_size));
  }));
}

}  // namespace

UdpSocket UdpSocket::from(detail::Socket socket) noexcept {
  const Address local = NativeAddress::local_of(socket->fd());
  auto udp = HandleAccess::wrap<UdpSocket>(std::move(socket));
  udp.local_ = local;
  return udp;
}

Result<UdpSocket> UdpSocket::bind(std::string_view address, const BindOptions& options) {
  return detail::address_to_bind(address).and_then(
      [&](const Address& found) { return bind(found, options); });
}

Result<UdpSocket> UdpSocket::bind(const Address& address, const BindOptions& options) {
  return detail::bind_ip(address, SOCK_DGRAM, options).transform(from);
}

Result<UdpSocket> UdpSocket::adopt(int descriptor) {
  return detail::adopt_socket(descriptor, {AF_INET, AF_INET6}, SOCK_DGRAM, detail::Role::plain)
      .transform(from);
}

Result<void> UdpSocket::connect(const Address& peer) {
  return detail::connect(HandleAccess::of(*this), NativeAddress{peer});
}

Result<void> UdpSocket::send(std::span<const std::byte> data) {
  return send_datagram(HandleAccess::of(*this), data, nullptr, 0);
}

Result<void> UdpSocket::send_to(std::span<const std::byte> data, const Address& to) {
  NativeAddress native{to};
  return send_datagram(HandleAccess::of(*this), data, native.get(), native.size);
}

Result<Datagram> UdpSocket::recv(std::span<std::byte> buffer) {
  Descriptor* socket = HandleAccess::of(*this);
  const Descriptor::Turn turn{socket, Direction::read};
  if (turn.error() != detail::no_error) return turn.error();
  NativeAddress sender;
  const detail::IoResult whole = detail::when_ready(*socket, Direction::read, [&] {
    return detail::os::checked(::recvfrom(socket->fd(), buffer.data(), buffer.size(),
                                          MSG_TRUNC | MSG_DONTWAIT, sender.get(), &sender.size));
  });
  return detail::size_of(whole).transform([&](std::size_t size) {
    return Datagram{std::min(size, buffer.size()), size > buffer.size(), sender.portable()};
  });
}

}  // namespace hearth
