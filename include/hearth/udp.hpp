/// @file
/// UDP sockets. stream.hpp has the rules that all sockets follow.
#pragma once

#include <cstddef>
#include <hearth/address.hpp>
#include <hearth/stream.hpp>
#include <hearth/tcp.hpp>
#include <span>
#include <string_view>

namespace hearth {

/// What UdpSocket::recv() received.
struct Datagram {
  std::size_t size = 0;    ///< the bytes put in the buffer
  bool truncated = false;  ///< the datagram was larger, and the rest is gone
  Address from;            ///< its sender
};

/// A UDP socket. Any number of fibers may use it at once.
class UdpSocket : public Handle {
 public:
  /// Binds to `host:port`. Port 0 picks a free one. A name stands for its first address.
  [[nodiscard]] static Result<UdpSocket> bind(std::string_view address,
                                              const BindOptions& options = {});

  /// The same, with no lookup.
  [[nodiscard]] static Result<UdpSocket> bind(const Address& address,
                                              const BindOptions& options = {});

  /// Takes over a UDP socket. On failure the descriptor is still the caller's.
  [[nodiscard]] static Result<UdpSocket> adopt(int descriptor);

  /// Makes `peer` the address that send() writes to, and the only one received from.
  Result<void> connect(const Address& peer);

  /// Sends one datagram to the connected peer.
  Result<void> send(std::span<const std::byte> data);

  /// Sends one datagram.
  Result<void> send_to(std::span<const std::byte> data, const Address& to);

  /// Waits for one datagram, which may be empty.
  Result<Datagram> recv(std::span<std::byte> buffer);

  /// The address bound, with the port that was picked.
  [[nodiscard]] Address local_address() const noexcept { return local_; }

 private:
  static UdpSocket from(std::unique_ptr<detail::Descriptor> socket) noexcept;

  Address local_;
};

}  // namespace hearth
