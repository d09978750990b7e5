#include "io/file.hpp"

#include <fcntl.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <hearth/detail/sigpipe_guard.hpp>
#include <limits>
#include <new>

#include "io/handle.hpp"
#include "os/error.hpp"
#include "sync/blocking.hpp"

namespace hearth {
namespace {

using detail::Descriptor;
using detail::HandleAccess;
using detail::IoResult;
using detail::longest_inline_read;
using detail::os::checked;

// A call cannot be interrupted, and a fast peer would let one go on to the end of the file.
constexpr std::size_t longest_send = std::size_t{4} << 20U;

// Makes a checked system call that may block, on a helper thread.
template <class Call>
IoResult off_the_worker(Call call) {
  IoResult result = -EINTR;
  while (result == -EINTR) {
    const Result<void> ran = detail::run_in_pool(detail::PoolKind::file, [&] { result = call(); });
    if (!ran) return -ran.error().value();
  }
  return result;
}

// Calls `use` with the file's number and the offset.
template <class Use>
IoResult with_file(const File& file, std::uint64_t offset, Use use) {
  const detail::GiveWayAfter fairness;
  Descriptor* descriptor = HandleAccess::of(file);
  const Descriptor::Hold hold{descriptor};
  if (!hold) return -EBADF;
  if (offset > std::numeric_limits<off_t>::max()) return -EINVAL;
  if (const std::errc error = detail::interruption(); error != detail::no_error) {
    return detail::failure(error);
  }
  return use(descriptor->fd(), static_cast<off_t>(offset));
}

// -EAGAIN unless the page cache has all that there is to read. Direct I/O would wait for the
// device.
IoResult read_cached(int fd, std::span<std::byte> buffer, off_t offset) noexcept {
  if ((::fcntl(fd, F_GETFL) & O_DIRECT) != 0) return -EAGAIN;
  const iovec part{buffer.data(), std::min(buffer.size(), longest_inline_read)};
  const IoResult count = ::preadv2(fd, &part, 1, offset, RWF_NOWAIT);
  if (count == std::ssize(buffer)) return count;
  struct stat about{};
  const bool is_at_end = count >= 0 && ::fstat(fd, &about) == 0 && S_ISREG(about.st_mode) &&
                         offset + count >= about.st_size;
  return is_at_end ? count : -EAGAIN;
}

int flags_for(File::Mode mode) noexcept {
  switch (mode) {
    case File::Mode::read:
      return O_RDONLY;
    case File::Mode::update:
      return O_RDWR;
    case File::Mode::open_or_create:
      return O_RDWR | O_CREAT;
    case File::Mode::truncate:
      return O_RDWR | O_CREAT | O_TRUNC;
    case File::Mode::create_new:
      break;
  }
  return O_RDWR | O_CREAT | O_EXCL;
}

}  // namespace

IoResult detail::send_part(const File& file, std::uint64_t offset, std::size_t count,
                           int to) noexcept try {
  bool has_run = false;
  const IoResult sent = with_file(file, offset, [&](int from, off_t at) {
    return off_the_worker([&] {
      has_run = true;
      const SigpipeGuard guard;
      return checked(::sendfile(to, from, &at, std::min(count, longest_send)));
    });
  });
  // A lack of threads must not pass for a lack of room, whose end the caller would wait for.
  return sent == -EAGAIN && !has_run ? -ENOMEM : sent;
} catch (const std::bad_alloc&) {
  return -ENOMEM;
}

// Non-blocking at first, since opening a FIFO could otherwise wait for ever.
Result<File> File::open(const std::filesystem::path& path, Mode mode,
                        std::filesystem::perms permissions) {
  if (path.native().find('\0') != std::string::npos) return std::errc::invalid_argument;
  const IoResult fd = off_the_worker([&] {
    return checked(::open(path.c_str(), flags_for(mode) | O_CLOEXEC | O_NONBLOCK,
                          static_cast<mode_t>(permissions)));
  });
  if (fd < 0) return detail::error_of(fd);
  detail::os::Fd opened{static_cast<int>(fd)};
  detail::os::set_nonblocking(opened.get(), false);
  Result<File> file = adopt(opened.get());
  if (file) opened.release();
  return file;
}

Result<File> File::adopt(int descriptor) {
  struct stat about{};
  if (const long result = checked(::fstat(descriptor, &about)); result < 0)
    return detail::error_of(result);
  if (S_ISDIR(about.st_mode)) return std::errc::is_a_directory;
  if (S_ISFIFO(about.st_mode) || S_ISSOCK(about.st_mode)) return std::errc::invalid_seek;
  return detail::adopt(descriptor, Descriptor::Kind::file).transform(HandleAccess::wrap<File>);
}

Result<std::size_t> File::read_at(std::uint64_t offset, std::span<std::byte> buffer) {
  return detail::size_of(with_file(*this, offset, [&](int fd, off_t at) {
    if (const IoResult count = read_cached(fd, buffer, at); count != -EAGAIN) return count;
    return off_the_worker([&] { return checked(::pread(fd, buffer.data(), buffer.size(), at)); });
  }));
}

Result<void> File::write_all_at(std::uint64_t offset, std::span<const std::byte> data) {
  do {
    const IoResult count = with_file(*this, offset, [&](int fd, off_t at) {
      return off_the_worker([&] { return checked(::pwrite(fd, data.data(), data.size(), at)); });
    });
    if (count < 0) return detail::error_of(count);
    if (count == 0 && !data.empty()) return std::errc::io_error;
    offset += static_cast<std::uint64_t>(count);
    data = data.subspan(static_cast<std::size_t>(count));
  } while (!data.empty());
  return {};
}

Result<void> File::sync() {
  return detail::status_of(with_file(*this, 0, [](int fd, off_t /*at*/) {
    return off_the_worker([fd] { return checked(::fsync(fd)); });
  }));
}

Result<std::uint64_t> File::size() {
  Descriptor* descriptor = HandleAccess::of(*this);
  const Descriptor::Hold hold{descriptor};
  struct stat about{};
  const long result = hold ? checked(::fstat(descriptor->fd(), &about)) : -EBADF;
  return detail::status_of(result).transform(
      [&] { return static_cast<std::uint64_t>(about.st_size); });
}

}  // namespace hearth
