// What all kinds of socket do alike.
#pragma once

#include <hearth/result.hpp>
#include <hearth/stream.hpp>
#include <hearth/tcp.hpp>
#include <initializer_list>
#include <memory>
#include <string_view>

#include "io/descriptor.hpp"
#include "io/native_address.hpp"

namespace hearth::detail {

using Socket = std::unique_ptr<Descriptor>;

struct HandleAccess {
  // Null if the handle has none, which counts as closed.
  static Descriptor* of(const Handle& handle) noexcept { return handle.descriptor_.get(); }

  template <class Kind>
  static Kind wrap(std::unique_ptr<Descriptor> descriptor) noexcept {
    Kind handle;
    static_cast<Handle&>(handle).descriptor_ = std::move(descriptor);
    return handle;
  }
};

inline Result<void> status_of(IoResult result) noexcept {
  return result < 0 ? error_of(result) : no_error;
}

inline Result<std::size_t> size_of(IoResult result) noexcept {
  if (result < 0) return error_of(result);
  return static_cast<std::size_t>(result);
}

Result<Socket> open_socket(int family, int type);
Result<void> set_option(int socket, int level, int name, int value) noexcept;
Result<int> get_option(int socket, int level, int name) noexcept;

// Makes a caller's descriptor non-blocking, and takes it over.
Result<std::unique_ptr<Descriptor>> adopt(int fd, Descriptor::Kind kind);

enum class Role : std::uint8_t { plain, listener };

// The same, if it is a socket of this sort.
Result<Socket> adopt_socket(int fd, std::initializer_list<int> families, int type, Role role);

// An IP socket, bound.
Result<Socket> bind_ip(const Address& address, int type, const BindOptions& options);

// The address that a text to bind to stands for.
Result<Address> address_to_bind(std::string_view text);

Result<void> bind(Descriptor& socket, NativeAddress address) noexcept;
Result<void> listen(const Descriptor& socket, std::optional<int> backlog) noexcept;
Result<void> connect(Descriptor* socket, NativeAddress address) noexcept;
Result<Socket> accept(Descriptor* listener, NativeAddress& peer);

// Whether accept() failed for want of descriptors or memory.
bool is_exhaustion(std::error_code error) noexcept;

}  // namespace hearth::detail
