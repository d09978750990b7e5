/// @file
/// Unix stream sockets. stream.hpp has the rules that all sockets follow.
///
/// A path may have up to 107 bytes. One that starts with `@` is in Linux's abstract namespace.
#pragma once

#include <hearth/stream.hpp>
#include <string_view>
#include <utility>

namespace hearth {

/// A connection over a Unix socket.
class UnixStream : public Stream {
 public:
  /// Closed.
  UnixStream() = default;

  /// Connects, waiting while the listener's backlog is full.
  [[nodiscard]] static Result<UnixStream> connect(std::string_view path);

  /// Two streams connected to each other.
  [[nodiscard]] static Result<std::pair<UnixStream, UnixStream>> pair();

  /// Takes over a connected Unix stream socket. On failure the descriptor is still the caller's.
  [[nodiscard]] static Result<UnixStream> adopt(int descriptor);
};

/// A listening Unix socket.
class UnixListener : public Handle {
 public:
  /// Closed.
  UnixListener() = default;

  /// Creates the socket's file, which closing removes unless another has replaced it. A file that
  /// exists already is left alone, and gives `std::errc::address_in_use`.
  [[nodiscard]] static Result<UnixListener> bind(std::string_view path);

  /// Takes over a listening Unix stream socket. On failure the descriptor is still the caller's.
  [[nodiscard]] static Result<UnixListener> adopt(int descriptor);

  /// As TcpListener::accept().
  [[nodiscard]] Result<UnixStream> accept();

 private:
  friend struct detail::HandleAccess;
  Result<UnixStream> take(detail::AcceptMode mode);
};

}  // namespace hearth
