// A timer that any thread may set, and that several may wait for.
#pragma once

#include <sys/timerfd.h>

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

  void ring_now() const noexcept { ring_in(Duration{1}); }

 private:
  Fd fd_ = Fd::own(::timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK));
};

}  // namespace hearth::detail::os
