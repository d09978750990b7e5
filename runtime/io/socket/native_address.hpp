// hearth::Address as the socket calls take it.
#pragma once

#include <sys/socket.h>

#include <hearth/address.hpp>

namespace hearth::detail {

struct NativeAddress {
  NativeAddress() = default;  // room for a call to fill
  explicit NativeAddress(const Address& address) noexcept;

  static Address local_of(int socket) noexcept;

  [[nodiscard]] Address portable() const noexcept;
  [[nodiscard]] int family() const noexcept { return storage.ss_family; }
  sockaddr* get() noexcept { return reinterpret_cast<sockaddr*>(&storage); }

  sockaddr_storage storage{};
  socklen_t size = sizeof storage;
};

}  // namespace hearth::detail
