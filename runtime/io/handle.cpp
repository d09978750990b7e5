#include "io/handle.hpp"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

#include "io/socket/socket.hpp"
#include "os/error.hpp"

namespace hearth {
namespace {

using detail::Descriptor;
using detail::IoResult;

// Calls `use` with the number, which cannot be closed meanwhile.
template <class Use>
auto with_number(Descriptor* descriptor, Use use) noexcept {
  const Descriptor::Hold hold{descriptor};
  return use(hold ? descriptor->fd() : -1);
}

}  // namespace

Result<std::unique_ptr<Descriptor>> detail::adopt(int fd, Descriptor::Kind kind) {
  const long flags = os::checked(::fcntl(fd, F_GETFL));
  if (flags < 0) return error_of(flags);
  const bool is_nonblocking = (flags & O_NONBLOCK) != 0;
  const bool must_be = kind != Descriptor::Kind::file;
  auto provenance = std::make_unique<Provenance>();
  provenance->note_adopted(is_nonblocking, is_nonblocking != must_be);
  os::Fd number{fd};
  try {
    auto descriptor = std::make_unique<Descriptor>(std::move(number), kind);
    descriptor->provenance = std::move(provenance);
    os::set_nonblocking(fd, must_be);
    return descriptor;
  } catch (const std::bad_alloc&) {
    number.release();  // NOLINT(bugprone-use-after-move): a constructor that fails leaves it
    throw;
  }
}

Handle::Handle() noexcept = default;
Handle::Handle(Handle&& other) noexcept = default;
Handle& Handle::operator=(Handle&& other) noexcept = default;
Handle::~Handle() = default;

void Handle::close() noexcept {
  if (descriptor_) descriptor_->close();
}

void detail::close_abruptly(Handle& handle) noexcept {
  const linger reset{1, 0};
  with_number(HandleAccess::of(handle),
              [&](int fd) { ::setsockopt(fd, SOL_SOCKET, SO_LINGER, &reset, sizeof reset); });
  handle.close();
}

Result<int> Handle::release() {
  if (!descriptor_) return std::errc::bad_file_descriptor;
  const bool nonblocking =
      descriptor_->provenance && descriptor_->provenance->was_found_nonblocking();
  const bool is_tcp = descriptor_->kind() == Descriptor::Kind::tcp;
  const IoResult fd = descriptor_->release();
  if (fd < 0) return detail::error_of(fd);
  detail::os::set_nonblocking(static_cast<int>(fd), nonblocking);
  // The next owner's recvmsg() expects no control message.
  if (is_tcp) detail::set_option(static_cast<int>(fd), IPPROTO_TCP, TCP_INQ, 0);
  return static_cast<int>(fd);
}

int Handle::native_handle() const noexcept {
  return with_number(descriptor_.get(), [](int fd) { return fd; });
}

Result<void> Handle::set_option(int level, int name, int value) noexcept {
  return with_number(descriptor_.get(),
                     [&](int fd) { return detail::set_option(fd, level, name, value); });
}

Result<int> Handle::option(int level, int name) const noexcept {
  return with_number(descriptor_.get(),
                     [&](int fd) { return detail::get_option(fd, level, name); });
}

}  // namespace hearth
