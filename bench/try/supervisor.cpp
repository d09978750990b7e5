#include "try/supervisor.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include <array>
#include <climits>
#include <csignal>
#include <cstdlib>
#include <iostream>
#include <thread>

#include "live/child.hpp"
#include "try/processes.hpp"

namespace bench {
namespace {

class Supervisor {
 public:
  explicit Supervisor(std::vector<std::string> words)
      : command_{spawn(std::move(words), {nothing_.get(), pipe_[1], pipe_[1]})} {}

  void wait_for_end_or_order() {
    sigset_t signals;
    sigfillset(&signals);
    ::pthread_sigmask(SIG_SETMASK, &signals, nullptr);
    const hearth::detail::os::Fd pending{::signalfd(-1, &signals, SFD_NONBLOCK)};
    std::array<pollfd, 3> watched{
        {{STDIN_FILENO, POLLIN, 0}, {pending.get(), POLLIN, 0}, {pipe_[0], POLLIN, 0}}};
    for (signalfd_siginfo signal{}; has_processes();) {
      // A server that logs each request must not wake this process each time.
      if (!was_little_ || ::poll(watched.data(), 2, 2) == 0)
        ::poll(watched.data(), watched.size(), -1);
      if (watched[0].revents != 0) return;
      while (::read(pending.get(), &signal, sizeof signal) > 0) {
      }
    }
  }

  // Returns whether all ended in time. SIGKILL is repeated, for those that were being started.
  bool end_all(int signal, Duration timeout) {
    const Instant limit = Clock::now() + timeout;
    for (bool has_sent = false; has_processes(); has_sent = true) {
      if (!has_sent || signal == SIGKILL) {
        for (const pid_t process : processes_under(::getpid())) ::kill(process, signal);
      }
      if (Clock::now() > limit) return false;
      std::this_thread::sleep_for(std::chrono::milliseconds{2});
    }
    return true;
  }

  [[nodiscard]] bool has_lost_output() const noexcept { return has_lost_output_; }

 private:
  // Given the file itself, a command could empty it with `>/dev/stderr`.
  void copy_output() {
    int size = 0;
    ::ioctl(pipe_[0], FIONREAD, &size);
    std::string piece(static_cast<std::size_t>(size), '\0');
    if (::read(pipe_[0], piece.data(), piece.size()) != size || !(std::cout << piece << std::flush))
      has_lost_output_ = true;
    was_little_ = size < PIPE_BUF;
  }

  // Waits for those that have ended.
  bool has_processes() {
    for (;;) {
      int status = 0;
      rusage usage{};
      const pid_t ended = ::wait4(-1, &status, WNOHANG, &usage);
      copy_output();
      if (ended <= 0) return ended == 0;
      if (ended != command_) continue;
      transmit(STDIN_FILENO,
               Ending{status, Clock::now() - began_, cpu_time_in(usage), has_lost_output_});
    }
  }

  hearth::detail::os::Fd nothing_{::open("/dev/null", O_RDONLY | O_CLOEXEC)};
  std::array<int, 2> pipe_ = open_link(Link::pipe);
  bool was_little_ = false;
  bool has_lost_output_ = false;
  Instant began_ = Clock::now();
  pid_t command_;
};

}  // namespace

void supervise(Duration timeout, std::vector<std::string> words) {
  ::setsid();
  ::prctl(PR_SET_CHILD_SUBREAPER, 1);
  static_cast<void>(std::signal(SIGCHLD, SIG_DFL));
  sigset_t none;  // hearth-bench holds back SIGTERM, which the command must get
  sigemptyset(&none);
  ::pthread_sigmask(SIG_SETMASK, &none, nullptr);

  Supervisor supervisor{std::move(words)};
  supervisor.wait_for_end_or_order();
  const bool has_obeyed = supervisor.end_all(SIGTERM, timeout);
  if (!has_obeyed) supervisor.end_all(SIGKILL, std::chrono::seconds{10});
  std::_Exit((has_obeyed ? 0 : had_to_kill) | (supervisor.has_lost_output() ? lost_output : 0));
}

}  // namespace bench
