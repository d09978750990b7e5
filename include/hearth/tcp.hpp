/// @file
/// TCP connections and listeners. stream.hpp has the rules that all sockets follow.
#pragma once

#include <chrono>
#include <hearth/address.hpp>
#include <hearth/result.hpp>
#include <hearth/stream.hpp>
#include <optional>
#include <string_view>

namespace hearth {

/// How to bind a TcpListener or a UdpSocket.
struct BindOptions {
  /// `SO_REUSEPORT`: lets several sockets that all set it share a port, and its traffic.
  bool reuse_port = false;

  /// Keeps an IPv6 socket from serving IPv4 too, whatever the system's default.
  bool ipv6_only = false;

  /// How many connections may wait to be accepted. By default, the most that the system allows.
  std::optional<int> backlog{};
};

/// A TCP connection. Nagle's algorithm starts off, and keep-alive probes start on, after 60 s.
/// `TCP_INQ` is on until release(), so a `recvmsg()` on native_handle() gets its control message.
///
/// Each write goes out at once, and so costs a packet. To gather small ones, use a BufferedWriter
/// or write_all_vectored().
class TcpStream : public Stream {
 public:
  /// Connects to `host:port`. Each address that resolve() finds is tried when the one before has
  /// failed or taken 250 ms, and the first to answer wins. If none does, it returns the last error.
  [[nodiscard]] static Result<TcpStream> connect(std::string_view address);

  /// Connects to one address.
  [[nodiscard]] static Result<TcpStream> connect(const Address& address);

  /// Takes over a connected TCP socket. On failure the descriptor is still the caller's.
  [[nodiscard]] static Result<TcpStream> adopt(int descriptor);

  /// Whether each write goes out at once, or waits by Nagle's algorithm.
  Result<void> set_no_delay(bool on) noexcept;

  /// Probes a connection that has been silent for `idle`, so that a dead peer gives an error. With
  /// no time, stops probing.
  /// The connection fails if the probes go unanswered for about as long again.
  Result<void> set_keep_alive(std::optional<std::chrono::seconds> idle) noexcept;

  /// This end's address.
  [[nodiscard]] Address local_address() const noexcept { return local_; }

  /// The other end's address.
  [[nodiscard]] Address peer_address() const noexcept { return peer_; }

 private:
  friend class TcpListener;
  static TcpStream from(std::unique_ptr<detail::Descriptor> socket, const Address& local,
                        const Address& peer) noexcept;
  static TcpStream from_connected(detail::Connected made) noexcept;

  Address local_;
  Address peer_;
};

/// A listening TCP socket. Any number of fibers may accept from it.
///
///     auto listener = hearth::TcpListener::bind("127.0.0.1:8080").value();
///     while (auto stream = listener.accept()) handle(std::move(*stream));
class TcpListener : public Handle {
 public:
  /// Listens on `host:port`. Port 0 picks a free one. A name stands for its first address.
  [[nodiscard]] static Result<TcpListener> bind(std::string_view address,
                                                const BindOptions& options = {});

  /// The same, with no lookup.
  [[nodiscard]] static Result<TcpListener> bind(const Address& address,
                                                const BindOptions& options = {});

  /// Takes over a listening TCP socket. Connections that are queued already start as any other
  /// TcpStream does. On failure the descriptor is still the caller's.
  [[nodiscard]] static Result<TcpListener> adopt(int descriptor);

  /// Waits for a connection. After `std::errc::too_many_files_open` the connection stays queued,
  /// and the next call pauses for 10 ms before it tries again.
  [[nodiscard]] Result<TcpStream> accept();

  /// The address bound, with the port that was picked.
  [[nodiscard]] Address local_address() const noexcept { return local_; }

 private:
  friend struct detail::HandleAccess;
  Result<TcpStream> take(detail::AcceptMode mode);
  static TcpListener from(std::unique_ptr<detail::Descriptor> socket) noexcept;

  Address local_;
};

}  // namespace hearth
