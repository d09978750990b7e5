/// @file
/// TCP connections and listeners.
///
/// A call that would block suspends the calling fiber, or blocks a plain thread, and obeys
/// deadlines and cancellation. It never returns while the kernel holds the caller's buffer, and if
/// it transferred bytes just as it was interrupted, it reports them. A socket belongs to no
/// runtime.
#pragma once

#include <cstddef>
#include <hearth/address.hpp>
#include <hearth/result.hpp>
#include <memory>
#include <span>
#include <string_view>

namespace hearth {

namespace detail {
class Descriptor;
}  // namespace detail

/// A TCP connection, with Nagle's algorithm off. Any number of fibers may use it at once: reads
/// take turns, and so do writes. Destroying it closes it.
class TcpStream {
 public:
  /// A stream that is already closed.
  TcpStream() noexcept;
  TcpStream(TcpStream&& other) noexcept;
  TcpStream& operator=(TcpStream&& other) noexcept;
  ~TcpStream();

  /// Connects to `address`, which is read by Address::parse().
  static Result<TcpStream> connect(std::string_view address);
  static Result<TcpStream> connect(const Address& address);

  /// Waits for data and reads some. Returns 0 at the end of the stream, or for an empty buffer.
  Result<std::size_t> read(std::span<std::byte> buffer);

  /// Waits for room and writes some of `data`. A peer that has gone gives an error, never SIGPIPE.
  Result<std::size_t> write(std::span<const std::byte> data);

  /// Writes all of `data`, with no other fiber's write in between. If it fails part-way, later
  /// writes fail with `std::errc::broken_pipe`, since the peer would misread them.
  Result<void> write_all(std::span<const std::byte> data);

  /// Closes the connection. It may race any other call: those under way that have transferred
  /// nothing, and later ones, fail with `std::errc::bad_file_descriptor`.
  void close() noexcept;

  /// This end's address.
  [[nodiscard]] Address local_address() const noexcept { return local_; }

  /// The other end's address.
  [[nodiscard]] Address peer_address() const noexcept { return peer_; }

 private:
  friend class TcpListener;
  TcpStream(std::unique_ptr<detail::Descriptor> socket, const Address& peer) noexcept;

  std::unique_ptr<detail::Descriptor> socket_;
  Address local_;
  Address peer_;
};

/// A listening TCP socket. Any number of fibers may accept from it. Destroying it closes it.
///
///     auto listener = hearth::TcpListener::bind("127.0.0.1:8080").value();
///     while (auto stream = listener.accept()) serve(std::move(*stream));
class TcpListener {
 public:
  /// A listener that is already closed.
  TcpListener() noexcept;
  TcpListener(TcpListener&& other) noexcept;
  TcpListener& operator=(TcpListener&& other) noexcept;
  ~TcpListener();

  /// Listens on `address`, which is read by Address::parse(). Port 0 picks a free one.
  static Result<TcpListener> bind(std::string_view address);
  static Result<TcpListener> bind(const Address& address);

  /// Waits for a connection. After `std::errc::too_many_files_open` the connection stays queued, so
  /// a later call can succeed.
  Result<TcpStream> accept();

  /// Stops listening. Calls under way, and later ones, fail with `std::errc::bad_file_descriptor`.
  void close() noexcept;

  /// The address bound, with the port that was picked.
  [[nodiscard]] Address local_address() const noexcept { return local_; }

 private:
  std::unique_ptr<detail::Descriptor> socket_;
  Address local_;
};

}  // namespace hearth
