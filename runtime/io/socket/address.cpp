#include <arpa/inet.h>
#include <net/if.h>
#include <netinet/in.h>

#include <algorithm>
#include <cstring>
#include <hearth/address.hpp>
#include <hearth/detail/lasting.hpp>
#include <limits>
#include <optional>

#include "io/socket/native_address.hpp"
#include "text/text.hpp"

namespace hearth {
namespace {

enum class Fault : std::uint8_t {
  no_port = 1,
  bad_port,
  bad_host,
  bare_ipv6,
  bad_ipv6,
  bad_zone,
  url
};

class AddressCategory final : public std::error_category {
 public:
  [[nodiscard]] const char* name() const noexcept override { return "hearth.address"; }

  [[nodiscard]] std::string message(int value) const override {
    switch (static_cast<Fault>(value)) {
      case Fault::no_port:
        return "the address has no port; write host:port, as in 127.0.0.1:8080";
      case Fault::bad_port:
        return "the address's port is not a number from 0 to 65535";
      case Fault::bad_host:
        return "the address's host is not an IP address or a name that can be used here";
      case Fault::bare_ipv6:
        return "an IPv6 address needs brackets and a port, as in [::1]:8080";
      case Fault::bad_ipv6:
        return "the address's brackets do not hold an IPv6 address";
      case Fault::bad_zone:
        return "the address's zone, after the %, is not a network interface";
      case Fault::url:
        return "the address is a URL; write host:port alone";
    }
    return "bad address";
  }

  [[nodiscard]] std::error_condition default_error_condition(
      int /*value*/) const noexcept override {
    return std::errc::invalid_argument;
  }
};

std::error_code error(Fault fault) noexcept {
  return {static_cast<int>(fault), detail::lasting<AddressCategory>()};
}

bool parse_ip(int family, std::string_view host, void* into) {
  return host.find('\0') == std::string_view::npos &&
         ::inet_pton(family, std::string{host}.c_str(), into) == 1;
}

std::optional<std::uint32_t> parse_zone(std::string_view zone) {
  const unsigned long number =
      detail::text::parse_count(zone).value_or(::if_nametoindex(std::string{zone}.c_str()));
  if (number == 0 || number > std::numeric_limits<std::uint32_t>::max()) return std::nullopt;
  return static_cast<std::uint32_t>(number);
}

}  // namespace

Result<Address> Address::parse(std::string_view text) {
  constexpr auto npos = std::string_view::npos;
  text = detail::text::trim(text);
  if (text.find("://") != npos) return error(Fault::url);
  const std::size_t colon = text.rfind(':');
  if (colon == npos || text.ends_with(']')) return error(Fault::no_port);
  std::string_view host = text.substr(0, colon);

  Address address;
  if (host.starts_with('[')) {
    if (!host.ends_with(']')) return error(Fault::bad_ipv6);
    host = host.substr(1, host.size() - 2);
    const std::size_t percent = host.find('%');
    if (!parse_ip(AF_INET6, host.substr(0, percent), address.bytes_.data())) {
      return error(Fault::bad_ipv6);
    }
    if (percent != npos) {
      const std::optional<std::uint32_t> zone = parse_zone(host.substr(percent + 1));
      if (!zone) return error(Fault::bad_zone);
      address.zone_ = *zone;
    }
    address.ipv6_ = true;
  } else if (host.find(':') != npos) {
    return error(Fault::bare_ipv6);
  } else if (detail::text::find_name(host, std::array{std::string_view{"localhost"}})) {
    address.bytes_ = {127, 0, 0, 1};
  } else if (!host.empty() && !parse_ip(AF_INET, host, address.bytes_.data())) {
    return error(Fault::bad_host);
  }

  const std::optional<unsigned long> port = detail::text::parse_count(text.substr(colon + 1));
  if (!port || *port > std::numeric_limits<std::uint16_t>::max()) return error(Fault::bad_port);
  address.port_ = static_cast<std::uint16_t>(*port);
  return address;
}

std::string Address::to_string() const {
  std::array<char, INET6_ADDRSTRLEN> buffer{};
  ::inet_ntop(ipv6_ ? AF_INET6 : AF_INET, bytes_.data(), buffer.data(), buffer.size());
  std::string text = ipv6_ ? "[" : "";
  text += buffer.data();
  if (zone_ != 0) text.append("%").append(std::to_string(zone_));
  return text.append(ipv6_ ? "]:" : ":").append(std::to_string(port_));
}

namespace detail {

NativeAddress::NativeAddress(const Address& address) noexcept {
  const auto store = [this](const auto& native) {
    size = sizeof native;
    std::memcpy(&storage, &native, sizeof native);
  };
  if (address.ipv6_) {
    sockaddr_in6 native{};
    native.sin6_family = AF_INET6;
    native.sin6_port = htons(address.port_);
    native.sin6_scope_id = address.zone_;
    std::memcpy(&native.sin6_addr, address.bytes_.data(), sizeof native.sin6_addr);
    store(native);
  } else {
    sockaddr_in native{};
    native.sin_family = AF_INET;
    native.sin_port = htons(address.port_);
    std::memcpy(&native.sin_addr, address.bytes_.data(), sizeof native.sin_addr);
    store(native);
  }
}

Address NativeAddress::portable() const noexcept {
  Address address;
  if (family() == AF_INET6) {
    sockaddr_in6 native{};
    std::memcpy(&native, &storage, sizeof native);
    std::memcpy(address.bytes_.data(), &native.sin6_addr, sizeof native.sin6_addr);
    address.port_ = ntohs(native.sin6_port);
    address.zone_ = native.sin6_scope_id;
    address.ipv6_ = true;
  } else if (family() == AF_INET) {
    sockaddr_in native{};
    std::memcpy(&native, &storage, sizeof native);
    std::memcpy(address.bytes_.data(), &native.sin_addr, sizeof native.sin_addr);
    address.port_ = ntohs(native.sin_port);
  }
  return address;
}

Address NativeAddress::local_of(int socket) noexcept {
  NativeAddress local;
  ::getsockname(socket, local.get(), &local.size);
  return local.portable();
}

}  // namespace detail
}  // namespace hearth
