// A worker's epoll instance, which the descriptors in it must leave before they close.
//
// The kernel removes a closed file by itself, but not in time. A thread that is examining the file
// inside epoll_wait() is left with the last reference, and closes it only when that call returns.
// Until a parked worker next woke, the peer would see no end and the address would stay taken.
#pragma once

#include <sys/epoll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdint>

#include "os/error.hpp"
#include "os/fd.hpp"
#include "os/mapping.hpp"

namespace hearth::detail {

class EpollSet {
 public:
  // Negative if there was no descriptor to be had.
  [[nodiscard]] int fd() const noexcept { return fd_.get(); }

  // Adds or changes an edge-triggered registration. Returns 0, or minus an errno.
  [[nodiscard]] long control(int operation, int fd, std::uint32_t events,
                             std::uint64_t key) const noexcept {
    epoll_event event{.events = events | EPOLLET, .data = {.u64 = key}};
    return os::checked(::epoll_ctl(fd_.get(), operation, fd, &event));
  }

  // A forked child shares the set, and must leave its parent's registrations alone.
  void remove(int fd) const noexcept {
    // ThreadSanitizer would report a number that was closed meanwhile, in libc's wrapper.
    if (!fork_.forked()) ::syscall(SYS_epoll_ctl, fd_.get(), EPOLL_CTL_DEL, fd, nullptr);
  }

 private:
  os::ForkDetector fork_;
  os::Fd fd_{::epoll_create1(EPOLL_CLOEXEC)};
};

}  // namespace hearth::detail
