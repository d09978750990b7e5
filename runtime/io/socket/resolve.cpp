#include <netdb.h>

#include <algorithm>
#include <cctype>
#include <cstring>
#include <hearth/address.hpp>
#include <hearth/error.hpp>
#include <memory>
#include <string>

#include "io/socket/native_address.hpp"
#include "os/error.hpp"
#include "sync/blocking.hpp"
#include "text/text.hpp"

namespace hearth {
namespace {

using Addresses = Result<std::vector<Address>>;

// A mistyped IP address, whose last part is all digits, is not worth a lookup.
bool could_be_a_name(std::string_view host) noexcept {
  constexpr std::size_t longest = 254;
  const auto is_allowed = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '-' || c == '.' || c == '_';
  };
  return !host.empty() && host.size() <= longest && std::ranges::all_of(host, is_allowed) &&
         host.find_first_not_of("0123456789.") != std::string_view::npos;
}

Addresses look_up(const std::string& host, const std::string& port) {
  addrinfo hints{};
  hints.ai_flags = AI_NUMERICSERV;
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* first = nullptr;
  const int outcome = ::getaddrinfo(host.c_str(), port.c_str(), &hints, &first);
  if (outcome == EAI_SYSTEM) return static_cast<std::errc>(detail::os::last_error());
  if (outcome == EAI_NONAME || outcome == EAI_NODATA) return Errc::host_not_found;
  if (outcome != 0) return Errc::lookup_failed;
  const std::unique_ptr<addrinfo, decltype(&::freeaddrinfo)> owner{first, &::freeaddrinfo};
  std::vector<Address> found;
  for (const addrinfo* entry = first; entry != nullptr; entry = entry->ai_next) {
    detail::NativeAddress native;
    std::memcpy(&native.storage, entry->ai_addr, entry->ai_addrlen);
    if (std::ranges::count(found, native.portable()) == 0) found.push_back(native.portable());
  }
  return found;
}

}  // namespace

Addresses resolve(std::string_view text) {
  text = detail::text::trim(text);
  const std::size_t colon = std::min(text.rfind(':'), text.size());
  if (!could_be_a_name(text.substr(0, colon)) || text.find("://") != std::string_view::npos) {
    return Address::parse(text).transform([](const Address& only) { return std::vector{only}; });
  }
  const Result<Address> port = Address::parse(text.substr(colon));
  if (!port) return port.error();

  // A lookup cannot be interrupted, so one that is given up on is left to finish by itself.
  const auto answer = std::make_shared<Addresses>(std::errc::not_enough_memory);
  const auto work = [answer, host = std::string{text.substr(0, colon)},
                     number = std::to_string(port->port())] {
    try {
      *answer = look_up(host, number);
    } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the answer says so
    }
  };
  return detail::run_in_pool(detail::PoolKind::lookup, work, true).and_then([&] {
    return std::move(*answer);
  });
}

}  // namespace hearth
