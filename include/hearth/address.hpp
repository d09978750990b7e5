/// @file
/// Network addresses.
#pragma once

#include <array>
#include <cstdint>
#include <hearth/result.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace hearth {

namespace detail {
struct NativeAddress;
}  // namespace detail

/// An IPv4 or IPv6 address with a port.
class Address {
 public:
  /// `0.0.0.0:0`.
  Address() = default;

  /// Reads `127.0.0.1:80`, `[::1]:80`, `[fe80::1%eth0]:80`, `localhost:80` (the IPv4 loopback) or
  /// `:80` (every IPv4 interface), ignoring surrounding spaces. It looks up no names. An error
  /// equals `std::errc::invalid_argument`, and its message says what is wrong.
  [[nodiscard]] static Result<Address> parse(std::string_view text);

  /// The port, in the host's byte order.
  [[nodiscard]] std::uint16_t port() const noexcept { return port_; }

  /// Whether it is IPv6 rather than IPv4.
  [[nodiscard]] bool is_ipv6() const noexcept { return ipv6_; }

  /// Text that parse() reads back.
  [[nodiscard]] std::string to_string() const;

  friend bool operator==(const Address&, const Address&) = default;

 private:
  friend struct detail::NativeAddress;

  std::array<std::uint8_t, 16> bytes_{};
  std::uint32_t zone_ = 0;
  std::uint16_t port_ = 0;
  bool ipv6_ = false;
};

/// The addresses of `host:port`, at least one, in the order to try them. Anything else that
/// Address::parse() reads needs no lookup. A name is looked up as the system is configured to, on
/// a helper thread, and a deadline or cancellation ends a fiber's wait even then. Also
/// fails with Errc::host_not_found or Errc::lookup_failed.
[[nodiscard]] Result<std::vector<Address>> resolve(std::string_view text);

}  // namespace hearth
