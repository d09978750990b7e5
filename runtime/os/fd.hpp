// An owned file descriptor.
#pragma once

#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/select.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "os/own_descriptors.hpp"
#include "os/system_call.hpp"

namespace hearth::detail::os {

class Fd {
 public:
  Fd() = default;
  explicit Fd(int number) noexcept : number_{number} {}
  Fd(Fd&& other) noexcept : number_{std::exchange(other.number_, -1)} {}
  Fd& operator=(Fd&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Fd() {
    if (number_ < 0) return;
    own_descriptors::disown(number_);
    ::close(number_);
  }

  // For one that hearth keeps for itself. ThreadSanitizer must see a number from libc closed, or it
  // takes the next thread's use of that number for a race.
  static Fd own(int number) noexcept { return Fd{own_descriptors::adopt(number, ::close)}; }

  [[nodiscard]] int get() const noexcept { return number_; }
  int release() noexcept { return std::exchange(number_, -1); }
  explicit operator bool() const noexcept { return number_ >= 0; }

 private:
  int number_ = -1;
};

inline void set_nonblocking(int fd, bool on) noexcept {
  int flag = on ? 1 : 0;
  ::ioctl(fd, FIONBIO, &flag);
}

// Which of those events the descriptor has, with any error or hangup. It never suspends its caller.
inline short events_now(int fd, short events) noexcept {
  pollfd entry{fd, events, 0};
  const timespec at_once{};
  system_call(SYS_ppoll, &entry, 1, &at_once, nullptr);
  return entry.revents;
}

// Growing the table of descriptors waits for an RCU grace period, tens of milliseconds, once a
// process has threads. That would stop whichever worker accepts the connection that needs it. The
// kernel rounds the size up to a power of two, so any number in the upper half will do.
inline void grow_descriptor_table(rlim_t size) noexcept {
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  const Fd any{::eventfd(0, EFD_CLOEXEC)};
  const Fd high{::fcntl(any.get(), F_DUPFD_CLOEXEC,
                        static_cast<int>(std::min(limit.rlim_cur - 1, size / 2)))};
}

// No larger, since select(getdtablesize(), ...) reads as many bits as the table has room for, and
// would overrun its fd_set.
inline void presize_descriptor_table() noexcept { grow_descriptor_table(FD_SETSIZE); }

inline Fd make_eventfd() noexcept { return Fd::own(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)); }

// A counter that is watched for edges need not be read: at 64 bits it cannot fill.
inline void signal_eventfd(const Fd& event) noexcept {
  const std::uint64_t one = 1;
  system_call(SYS_write, event.get(), &one, sizeof one);
}

}  // namespace hearth::detail::os
