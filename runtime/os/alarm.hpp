// A timer that any thread may set, and that several may wait for.
#pragma once

#include <sys/timerfd.h>
#include <unistd.h>

#include "os/clock.hpp"
#include "os/error.hpp"
#include "os/fd.hpp"

namespace hearth::detail::os {

class Alarm {
 public:
  Alarm() {
    if (fd_) return;
    const int error = last_error();
    fail(error, "cannot create a timer for the workers (it takes a descriptor)");
  }

  // Has an edge in epoll each time that it rings.
  [[nodiscard]] int fd() const noexcept { return fd_.get(); }

  // Instead of any earlier time. Zero clears it.
  void ring_in(Duration span) const noexcept {
    const itimerspec setting{.it_interval = {}, .it_value = *Timeout{span}.get()};
    system_call(SYS_timerfd_settime, fd(), 0, &setting, nullptr);
  }

  // For an alarm with one listener. A signal may end it early.
  void wait() const noexcept {
    std::uint64_t rings = 0;
    [[maybe_unused]] const long count = ::read(fd(), &rings, sizeof rings);
  }

 private:
  Fd fd_ = Fd::own(::timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC));
};

}  // namespace hearth::detail::os
