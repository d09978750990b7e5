/// @file
/// What all sockets and pipes have in common.
///
/// A call that would block suspends the calling fiber, or blocks a plain thread, and obeys
/// deadlines and cancellation. It never returns while the kernel holds the caller's buffer, and if
/// it transferred bytes just as it was interrupted, it reports them. A handle belongs to no
/// runtime.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <hearth/result.hpp>
#include <memory>
#include <span>

namespace hearth {

class File;

namespace detail {
class Descriptor;
struct Connected;
struct HandleAccess;
enum class AcceptMode : bool { at_once, waits };
}  // namespace detail

/// Owns a descriptor, and closes it when destroyed. A default-constructed or moved-from one is
/// closed.
class Handle {
 public:
  /// May race any other call: those under way that have transferred nothing, and later ones, fail
  /// with `std::errc::bad_file_descriptor`. The descriptor is closed when this returns, unless it
  /// is a large File that has been removed. With `SO_LINGER` a socket keeps the calling fiber
  /// waiting, but no other.
  void close() noexcept;

  /// As close(), but returns the descriptor still open, for the caller to own. It is non-blocking
  /// only if it was adopted so. Fails with `std::errc::device_or_resource_busy`, changing nothing,
  /// during a Stream::read_exact(), or while it holds the bytes of one that failed.
  [[nodiscard]] Result<int> release();

  /// Whether it still owns a descriptor.
  [[nodiscard]] bool is_open() const noexcept { return native_handle() >= 0; }

  /// The descriptor, or -1 once closed. It stays this object's, and must stay non-blocking.
  [[nodiscard]] int native_handle() const noexcept;

  /// Sets an integer socket option, such as `SOL_SOCKET, SO_RCVBUF`.
  Result<void> set_option(int level, int name, int value) noexcept;

  /// Reads an integer socket option.
  [[nodiscard]] Result<int> option(int level, int name) const noexcept;

 protected:
  Handle() noexcept;

  /// Takes over the descriptor. No call on `other` may be under way.
  Handle(Handle&& other) noexcept;

  /// Closes this descriptor first. No call on either may be under way.
  Handle& operator=(Handle&& other) noexcept;
  ~Handle();

 private:
  friend struct detail::HandleAccess;

  std::unique_ptr<detail::Descriptor> descriptor_;
};

namespace detail {
// Closes it so that a TCP peer sees a reset, and not the end of the stream.
void close_abruptly(Handle& handle) noexcept;
}  // namespace detail

/// A stream of bytes: a connection, or one end of a pipe. Any number of fibers may use it at once:
/// reads take turns, and so do writes. A peer that has gone gives an error, never SIGPIPE.
///
/// Move a TcpStream or a UnixStream into a Stream to hold either. The destructor is not virtual, so
/// do not delete one through a pointer to this class.
class Stream : public Handle {
 public:
  /// Closed.
  Stream() = default;

  /// Takes over a stream socket, a pipe or a terminal, and makes it non-blocking until it is
  /// closed. On failure the
  /// descriptor is still the caller's.
  [[nodiscard]] static Result<Stream> adopt(int descriptor);

  /// Waits for data and reads some. Returns 0 at the end of the stream, or for an empty buffer.
  Result<std::size_t> read(std::span<std::byte> buffer);

  /// Fills `buffer`, or fails, with Errc::end_of_stream if the stream ends first. After a failure
  /// the bytes that did come are returned by the next read. If there is no memory to keep them,
  /// later reads and release() fail with `std::errc::no_buffer_space`.
  [[nodiscard]] Result<void> read_exact(std::span<std::byte> buffer);

  /// Waits for room and writes some of `data`.
  Result<std::size_t> write(std::span<const std::byte> data);

  /// Writes all of `data`, with no other fiber's write in between. If it fails part-way, later
  /// writes fail with `std::errc::broken_pipe`, since the peer would misread them.
  Result<void> write_all(std::span<const std::byte> data);

  /// As write_all() of the parts joined together, without copying them.
  Result<void> write_all_vectored(std::span<const std::span<const std::byte>> parts);

  /// As write_all() of `count` bytes of `file` from `offset`. Above 256 KiB the kernel passes them
  /// on with `sendfile`, and less is quicker to copy. Neither the disk nor the peer holds a worker.
  /// Fails with Errc::end_of_stream if the file is too short, and then sends nothing unless the
  /// file has shrunk meanwhile. Bytes that are overwritten before the peer has read them may arrive
  /// changed, even after this returns, so replace a file by renaming another over it.
  Result<void> send_file(File& file, std::uint64_t offset, std::uint64_t count);

  /// The same for the whole of the file. Fails with `std::errc::invalid_seek` for one that does not
  /// know its size, as in `/proc`.
  Result<void> send_file(File& file);

  /// Tells a socket's peer that no more will be written, after the writes under way. Reads go on.
  Result<void> shutdown_write();

  /// Closes a socket so that its peer gets all that was written. A plain close() with input unread
  /// resets the connection, and may discard the last reply. This ends the writing, and drops input
  /// until the peer closes too or `linger` passes. It is clean-up, so it runs under a Shield.
  void close_gracefully(std::chrono::nanoseconds linger = std::chrono::seconds{1}) noexcept;
};

/// A pipe's two ends.
struct Pipe {
  /// Makes a pipe. Neither end is inherited across `exec`.
  [[nodiscard]] static Result<Pipe> open();

  Stream reader;  ///< at its end once `writer` is closed
  Stream writer;  ///< fails with `std::errc::broken_pipe` once `reader` is closed
};

}  // namespace hearth
