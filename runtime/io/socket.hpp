// What all kinds of socket do alike.
#pragma once

#include <cstddef>
#include <hearth/result.hpp>
#include <memory>
#include <span>

#include "io/descriptor.hpp"
#include "io/native_address.hpp"

namespace hearth::detail {

using Socket = std::unique_ptr<Descriptor>;

Result<Socket> open_socket(int family, int type);
Result<void> set_option(int socket, int level, int name, int value) noexcept;

Result<void> bind_and_listen(const Descriptor& socket, NativeAddress address) noexcept;
Result<void> connect(Descriptor& socket, NativeAddress address) noexcept;

// A null descriptor counts as closed.
Result<Socket> accept(Descriptor* listener, NativeAddress& peer);
Result<std::size_t> read_some(Descriptor* socket, std::span<std::byte> buffer) noexcept;
Result<std::size_t> write_some(Descriptor* socket, std::span<const std::byte> data) noexcept;
Result<void> write_all(Descriptor* socket, std::span<const std::byte> data) noexcept;

}  // namespace hearth::detail
