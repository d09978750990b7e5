// What all kinds of socket do alike.
#pragma once

#include <hearth/result.hpp>
#include <hearth/stream.hpp>
#include <hearth/tcp.hpp>
#include <initializer_list>
#include <memory>
#include <string_view>

#include "io/handle.hpp"
#include "io/socket/native_address.hpp"

namespace hearth::detail {

using Socket = std::unique_ptr<Descriptor>;

Result<Socket> open_socket(int family, int type);
Result<void> set_option(int socket, int level, int name, int value) noexcept;
Result<int> get_option(int socket, int level, int name) noexcept;

enum class Role : std::uint8_t { plain, listener };

// As adopt(), if it is a socket of this sort.
Result<Socket> adopt_socket(int fd, std::initializer_list<int> families, int type, Role role);

// An IP socket, bound.
Result<Socket> bind_ip(const Address& address, int type, const BindOptions& options);

// The address that a text to bind to stands for.
Result<Address> address_to_bind(std::string_view text);

Result<void> bind(Descriptor& socket, NativeAddress address);
Result<void> listen(const Descriptor& socket, std::optional<int> backlog) noexcept;
Result<void> connect(Descriptor* socket, NativeAddress address) noexcept;
}  // namespace hearth::detail
