#include "live/interrupt.hpp"

#include <poll.h>
#include <sys/signalfd.h>

#include <array>

#include "os/clock.hpp"

namespace bench {

Interrupt::Interrupt() {
  sigset_t held;
  sigemptyset(&held);
  sigaddset(&held, SIGINT);
  sigaddset(&held, SIGTERM);
  ::pthread_sigmask(SIG_BLOCK, &held, &before_);
  signals_ = hearth::detail::os::Fd{::signalfd(-1, &held, SFD_CLOEXEC | SFD_NONBLOCK)};
}

Interrupt::~Interrupt() {
  for (signalfd_siginfo pending{}; ::read(signals_.get(), &pending, sizeof pending) > 0;) {
  }
  ::pthread_sigmask(SIG_SETMASK, &before_, nullptr);
}

bool Interrupt::wait(Instant time, int descriptor) const {
  std::array<pollfd, 2> watched{{{signals_.get(), POLLIN, 0}, {descriptor, POLLIN, 0}}};
  while (::ppoll(watched.data(), watched.size(), hearth::detail::os::Timeout::until(time).get(),
                 nullptr) < 0) {
  }
  if (watched[0].revents != 0) throw Interrupted{};
  return watched[1].revents != 0;
}

}  // namespace bench
