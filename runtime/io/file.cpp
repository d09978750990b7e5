#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <hearth/file.hpp>
#include <limits>

#include "io/file_request.hpp"
#include "io/socket.hpp"
#include "io/transfer.hpp"
#include "os/error.hpp"

namespace hearth {

detail::IoResult detail::FileRequest::perform() const noexcept {
  const auto position = static_cast<off_t>(offset);
  switch (kind) {
    case Kind::open:
      return os::checked(::open(static_cast<const char*>(data), open_flags, size));
    case Kind::read:
      return os::checked(::pread(fd, const_cast<void*>(data), size, position));
    case Kind::write:
      return os::checked(::pwrite(fd, data, size, position));
    case Kind::sync:
      break;
  }
  return os::checked(::fsync(fd));
}

namespace {

using detail::Descriptor;
using detail::FileRequest;
using detail::HandleAccess;
using detail::IoResult;

IoResult perform_on(const File& file, FileRequest::Kind kind, std::uint64_t offset = 0,
                    std::span<const std::byte> bytes = {}) {
  const detail::GiveWayAfter fairness;
  Descriptor* descriptor = HandleAccess::of(file);
  const Descriptor::Hold hold{descriptor};
  if (!hold) return -EBADF;
  // To a ring, the largest offset means the file's current position.
  if (offset > std::numeric_limits<off_t>::max()) return -EINVAL;
  const auto size = static_cast<unsigned>(std::min(bytes.size(), detail::max_transfer));
  return detail::perform({kind, descriptor->fd(), bytes.data(), size, offset});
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

// Non-blocking at first, since opening a FIFO could otherwise wait for ever.
Result<File> File::open(const std::filesystem::path& path, Mode mode,
                        std::filesystem::perms permissions) {
  if (path.native().find('\0') != std::string::npos) return std::errc::invalid_argument;
  const IoResult fd = detail::perform({.kind = FileRequest::Kind::open,
                                       .data = path.c_str(),
                                       .size = static_cast<unsigned>(permissions),
                                       .open_flags = flags_for(mode) | O_CLOEXEC | O_NONBLOCK});
  if (fd < 0) return detail::error_of(fd);
  detail::os::Fd opened{static_cast<int>(fd)};
  detail::os::set_nonblocking(opened.get(), false);
  Result<File> file = adopt(opened.get());
  if (file) opened.release();
  return file;
}

Result<File> File::adopt(int descriptor) {
  struct stat about{};
  if (const long result = detail::os::checked(::fstat(descriptor, &about)); result < 0)
    return detail::error_of(result);
  if (S_ISDIR(about.st_mode)) return std::errc::is_a_directory;
  if (S_ISFIFO(about.st_mode) || S_ISSOCK(about.st_mode)) return std::errc::invalid_seek;
  return detail::adopt(descriptor, Descriptor::Kind::file).transform(HandleAccess::wrap<File>);
}

Result<std::size_t> File::read_at(std::uint64_t offset, std::span<std::byte> buffer) {
  return detail::size_of(perform_on(*this, FileRequest::Kind::read, offset, buffer));
}

Result<void> File::write_all_at(std::uint64_t offset, std::span<const std::byte> data) {
  do {
    const IoResult count = perform_on(*this, FileRequest::Kind::write, offset, data);
    if (count < 0) return detail::error_of(count);
    if (count == 0 && !data.empty()) return std::errc::io_error;
    offset += static_cast<std::uint64_t>(count);
    data = data.subspan(static_cast<std::size_t>(count));
  } while (!data.empty());
  return {};
}

Result<void> File::sync() { return detail::status_of(perform_on(*this, FileRequest::Kind::sync)); }

Result<std::uint64_t> File::size() {
  Descriptor* descriptor = HandleAccess::of(*this);
  const Descriptor::Hold hold{descriptor};
  struct stat about{};
  const long result = hold ? detail::os::checked(::fstat(descriptor->fd(), &about)) : -EBADF;
  return detail::status_of(result).transform(
      [&] { return static_cast<std::uint64_t>(about.st_size); });
}

}  // namespace hearth
