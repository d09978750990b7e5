#include "io/socket/closed_addresses.hpp"

#include <array>
#include <atomic>
#include <functional>
#include <string_view>

#include "os/clock.hpp"
#include "topology/ids.hpp"

namespace hearth::detail {
namespace {

// Several of the periods for which a CPU quota can stop a thread.
constexpr Duration longest_linger = std::chrono::milliseconds{500};

// Addresses are the process's, so this must be too.
std::atomic<Instant>& end_of_linger(AddressHash address) noexcept {
  static std::array<std::atomic<Instant>, 256> ends{};
  return ends[index(address)];
}

}  // namespace

// IP addresses conflict by their port, since one may be a wildcard.
AddressHash hash_of(const NativeAddress& address) noexcept {
  if (address.family() != AF_UNIX) return static_cast<AddressHash>(address.portable().port());
  return static_cast<AddressHash>(std::hash<std::string_view>{}(
      {reinterpret_cast<const char*>(&address.storage), address.size}));
}

void note_closed(AddressHash address) noexcept {
  end_of_linger(address) = os::now() + longest_linger;
}

Instant lingers_until(AddressHash address) noexcept { return end_of_linger(address); }

}  // namespace hearth::detail
