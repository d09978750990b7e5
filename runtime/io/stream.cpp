#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <algorithm>
#include <hearth/deadline.hpp>
#include <hearth/error.hpp>
#include <hearth/stream.hpp>

#include "io/file.hpp"
#include "io/socket/socket.hpp"
#include "io/transfer.hpp"
#include "os/error.hpp"

namespace hearth {
namespace {

using detail::Descriptor;
using detail::Direction;
using detail::HandleAccess;
using detail::IoResult;
using detail::no_error;

// For the holder of the read turn.
IoResult read_some(Descriptor& stream, std::span<std::byte> buffer) noexcept {
  if (stream.has_gap) return -ENOBUFS;
  if (buffer.empty()) return 0;
  if (!stream.has_unread()) [[likely]] {
    return detail::receive(stream, buffer);
  }
  return static_cast<IoResult>(stream.take_unread(buffer));
}

// Calls `step`, which writes some of the `total` bytes, until all have gone.
template <class Step>
Result<void> write_whole(Descriptor* stream, std::size_t total, Step step) noexcept {
  const Descriptor::Turn turn{stream, Direction::write};
  if (turn.error() != no_error) return turn.error();
  if (stream->torn) return std::errc::broken_pipe;
  for (std::size_t done = 0; done < total;) {
    const IoResult sent = step(*stream, done);
    if (sent < 0) return detail::error_of(sent);
    done += static_cast<std::size_t>(sent);
    stream->torn = done < total;
    if (stream->torn) {
      if (const std::errc error = stream->interruption(); error != no_error) return error;
      detail::give_way();
    }
  }
  return {};
}

// For a range that is quicker to copy than to hand to a thread.
Result<void> send_copy(Stream& stream, File& file, std::uint64_t offset, std::size_t count) {
  const auto memory = std::make_unique_for_overwrite<std::byte[]>(count);  // NOLINT(*-c-arrays)
  const std::span copy{memory.get(), count};
  for (std::size_t done = 0; done < count;) {
    const Result<std::size_t> part = file.read_at(offset + done, copy.subspan(done));
    if (!part) return part.error();
    if (*part == 0) return make_error_code(Errc::end_of_stream);
    done += *part;
  }
  return stream.write_all(copy);
}

// The file had those bytes when its size was last asked.
Result<void> send_range(Stream& to, File& file, std::uint64_t offset, std::uint64_t count) {
  if (count <= detail::longest_inline_read) return send_copy(to, file, offset, count);
  const Result<void> sent =
      write_whole(HandleAccess::of(to), count, [&](Descriptor& stream, std::size_t done) {
        const IoResult part = detail::when_ready(stream, Direction::write, [&] {
          stream.insist_on_nonblocking();
          return detail::send_part(file, offset + done, count - done, stream.fd());
        });
        return part == 0 ? -ENODATA : part;
      });
  if (sent.error() == std::errc{ENODATA}) return make_error_code(Errc::end_of_stream);
  return sent;
}

}  // namespace

Result<Stream> Stream::adopt(int descriptor) {
  struct stat about{};
  if (const long result = detail::os::checked(::fstat(descriptor, &about)); result < 0) {
    return detail::error_of(result);
  }
  if (S_ISSOCK(about.st_mode)) {
    return detail::adopt_socket(descriptor, {AF_UNIX, AF_INET, AF_INET6}, SOCK_STREAM,
                                detail::Role::plain)
        .transform(HandleAccess::wrap<Stream>);
  }
  // A regular file is always "ready", and reading it would block a worker.
  if (!S_ISFIFO(about.st_mode) && !S_ISCHR(about.st_mode)) return std::errc::invalid_argument;
  return detail::adopt(descriptor, Descriptor::Kind::pipe).transform(HandleAccess::wrap<Stream>);
}

Result<std::size_t> Stream::read(std::span<std::byte> buffer) {
  Descriptor* stream = HandleAccess::of(*this);
  const Descriptor::Turn turn{stream, Direction::read};
  if (turn.error() != no_error) return turn.error();
  return detail::size_of(read_some(*stream, buffer));
}

Result<void> Stream::read_exact(std::span<std::byte> buffer) {
  Descriptor* stream = HandleAccess::of(*this);
  const Descriptor::Turn turn{stream, Direction::read, Descriptor::Turn::Use::gathers};
  if (turn.error() != no_error) return turn.error();
  std::size_t done = 0;
  IoResult count = 1;
  while (done < buffer.size() && count > 0) {
    const std::errc stop = stream->interruption();
    count = stop == no_error ? read_some(*stream, buffer.subspan(done)) : detail::failure(stop);
    done += static_cast<std::size_t>(std::max<IoResult>(count, 0));
  }
  if (count <= 0) stream->put_back(buffer.first(done));
  return count == 0 ? make_error_code(Errc::end_of_stream) : detail::status_of(count);
}

Result<std::size_t> Stream::write(std::span<const std::byte> data) {
  Descriptor* stream = HandleAccess::of(*this);
  const Descriptor::Turn turn{stream, Direction::write};
  if (turn.error() != no_error) return turn.error();
  if (stream->torn) return std::errc::broken_pipe;
  return detail::size_of(data.empty() ? 0 : detail::send(*stream, data));
}

Result<void> Stream::write_all(std::span<const std::byte> data) {
  return write_whole(HandleAccess::of(*this), data.size(),
                     [&](Descriptor& stream, std::size_t done) {
                       return detail::send(stream, data.subspan(done));
                     });
}

Result<void> Stream::write_all_vectored(std::span<const std::span<const std::byte>> parts) {
  std::size_t total = 0;
  for (const std::span<const std::byte> part : parts) total += part.size();
  std::size_t passed = 0;  // the bytes of the parts dropped from the front
  return write_whole(HandleAccess::of(*this), total, [&](Descriptor& stream, std::size_t done) {
    for (; passed + parts.front().size() <= done; parts = parts.subspan(1))
      passed += parts.front().size();
    std::array<iovec, 64> room{};
    const std::span vectors{room.data(), std::min(room.size(), parts.size())};
    for (std::size_t i = 0; i < vectors.size(); ++i) {
      const std::span<const std::byte> rest = parts[i].subspan(i == 0 ? done - passed : 0);
      vectors[i] = {const_cast<std::byte*>(rest.data()), rest.size()};
    }
    return detail::send(stream, vectors);
  });
}

Result<void> Stream::send_file(File& file, std::uint64_t offset, std::uint64_t count) {
  const Result<std::uint64_t> size = file.size();
  if (!size) return size.error();
  if (offset > *size || count > *size - offset) return make_error_code(Errc::end_of_stream);
  return send_range(*this, file, offset, count);
}

Result<void> Stream::send_file(File& file) {
  const Result<std::uint64_t> size = file.size();
  if (!size) return size.error();
  // A file such as those in /proc has contents, though it claims to have none.
  if (std::array<std::byte, 1> first{};
      *size == 0 && file.read_at(0, first) == 1U && file.size() == 0U)
    return std::errc::invalid_seek;
  return send_range(*this, file, 0, *size);
}

Result<void> Stream::shutdown_write() {
  Descriptor* stream = HandleAccess::of(*this);
  const Descriptor::Turn turn{stream, Direction::write};
  if (turn.error() != no_error) return turn.error();
  return detail::status_of(detail::os::checked(::shutdown(stream->fd(), SHUT_WR)));
}

void Stream::close_gracefully(std::chrono::nanoseconds linger) noexcept {
  const Shield shield;
  const Deadline limit{linger};
  std::array<std::byte, 4096> dropped;
  for (bool goes_on = shutdown_write().has_value(); goes_on;)
    goes_on = read(dropped).value_or(0) != 0;
  close();
}

Result<Pipe> Pipe::open() {
  std::array<int, 2> numbers{};
  const long result = detail::os::checked(::pipe2(numbers.data(), O_NONBLOCK | O_CLOEXEC));
  if (result < 0) return detail::error_of(result);
  std::array ends{detail::os::Fd{numbers[0]}, detail::os::Fd{numbers[1]}};
  Result<Pipe> pipe;
  for (Stream* end : {&pipe->reader, &pipe->writer}) {
    detail::os::Fd& fd = ends[end == &pipe->reader ? 0 : 1];
    *end = HandleAccess::wrap<Stream>(
        std::make_unique<Descriptor>(std::move(fd), Descriptor::Kind::pipe));
  }
  return pipe;
}

}  // namespace hearth
