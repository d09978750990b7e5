#include <sys/un.h>

#include <cstring>
#include <filesystem>
#include <hearth/unix.hpp>

#include "io/socket/accept.hpp"
#include "os/error.hpp"

namespace hearth {
namespace {

using detail::HandleAccess;
using detail::NativeAddress;
using detail::Socket;

bool is_abstract(std::string_view path) noexcept { return path.starts_with('@'); }

Result<NativeAddress> address_of(std::string_view path) noexcept {
  sockaddr_un native{};
  if (path.empty() || path.find('\0') != std::string_view::npos) return std::errc::invalid_argument;
  if (path.size() >= sizeof native.sun_path) return std::errc::filename_too_long;
  native.sun_family = AF_UNIX;
  path.copy(native.sun_path, path.size());
  if (is_abstract(path)) native.sun_path[0] = '\0';
  NativeAddress address;
  std::memcpy(&address.storage, &native, sizeof native);
  address.size = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + path.size());
  return address;
}

// A new socket, once `step` has succeeded with it and the path's address.
template <class Kind, class Step>
Result<Kind> open_at(std::string_view path, Step step) {
  const Result<NativeAddress> address = address_of(path);
  if (!address) return address.error();
  return detail::open_socket(AF_UNIX, SOCK_STREAM).and_then([&](Socket socket) {
    return step(*socket, *address).transform([&] {
      return HandleAccess::wrap<Kind>(std::move(socket));
    });
  });
}

}  // namespace

Result<UnixStream> UnixStream::connect(std::string_view path) {
  return open_at<UnixStream>(path, [](detail::Descriptor& socket, const NativeAddress& address) {
    return detail::connect(&socket, address);
  });
}

Result<std::pair<UnixStream, UnixStream>> UnixStream::pair() {
  std::array<int, 2> ends{};
  const long result =
      detail::os::checked(::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()));
  return detail::status_of(result).transform(
      [&] { return std::pair{adopt(ends[0]).value(), adopt(ends[1]).value()}; });
}

Result<UnixStream> UnixStream::adopt(int descriptor) {
  return detail::adopt_socket(descriptor, {AF_UNIX}, SOCK_STREAM, detail::Role::plain)
      .transform(HandleAccess::wrap<UnixStream>);
}

Result<UnixListener> UnixListener::bind(std::string_view path) {
  return open_at<UnixListener>(path, [&](detail::Descriptor& socket, const NativeAddress& address) {
    return detail::bind(socket, address).and_then([&] {
      std::error_code ignored;
      if (!is_abstract(path))
        socket.provenance->note_created(std::filesystem::absolute(path, ignored));
      return detail::listen(socket, std::nullopt);
    });
  });
}

Result<UnixListener> UnixListener::adopt(int descriptor) {
  return detail::adopt_socket(descriptor, {AF_UNIX}, SOCK_STREAM, detail::Role::listener)
      .transform(HandleAccess::wrap<UnixListener>);
}

Result<UnixStream> UnixListener::accept() { return take(detail::AcceptMode::waits); }

Result<UnixStream> UnixListener::take(detail::AcceptMode mode) {
  NativeAddress peer;
  return detail::accept(HandleAccess::of(*this), peer, mode)
      .transform(HandleAccess::wrap<UnixStream>);
}

}  // namespace hearth
