#include "try/supervisor.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdlib>
#include <thread>

#include "live/child.hpp"
#include "live/stage.hpp"
#include "os/fd.hpp"
#include "try/processes.hpp"

namespace bench {
namespace {

class Supervisor {
 public:
  explicit Supervisor(std::vector<std::string> words)
      : command_{std::move(words), {nothing_.get()}} {}

  void wait_for_end_or_order() {
    sigset_t signals;
    sigfillset(&signals);
    ::pthread_sigmask(SIG_SETMASK, &signals, nullptr);
    const hearth::detail::os::Fd pending{::signalfd(-1, &signals, 0)};
    std::array<pollfd, 2> watched{{{STDIN_FILENO, POLLIN, 0}, {pending.get(), POLLIN, 0}}};
    for (signalfd_siginfo signal{}; has_processes();) {
      ::poll(watched.data(), watched.size(), -1);
      if (watched[0].revents != 0 || ::read(pending.get(), &signal, sizeof signal) < 0) return;
    }
  }

  // Returns whether all ended in time. SIGKILL is repeated, for those that were being started.
  bool end_all(int signal, Duration patience) {
    const Instant limit = Clock::now() + patience;
    for (bool has_sent = false; has_processes(); has_sent = true) {
      if (!has_sent || signal == SIGKILL) {
        for (const pid_t process : processes_under(::getpid())) ::kill(process, signal);
      }
      if (Clock::now() > limit) return false;
      std::this_thread::sleep_for(std::chrono::milliseconds{2});
    }
    return true;
  }

 private:
  // Waits for those that have ended.
  bool has_processes() {
    for (;;) {
      int status = 0;
      rusage usage{};
      const pid_t ended = ::wait4(-1, &status, WNOHANG, &usage);
      if (ended <= 0) return ended == 0;
      if (ended != command_.pid()) continue;
      const Ending ending{status, Clock::now() - began_, cpu_time_in(usage)};
      ::send(STDIN_FILENO, &ending, sizeof ending, MSG_NOSIGNAL);
    }
  }

  hearth::detail::os::Fd nothing_{::open("/dev/null", O_RDONLY | O_CLOEXEC)};
  Instant began_ = Clock::now();
  Child command_;
};

}  // namespace

void supervise(Duration patience, std::vector<std::string> words) {
  ::setsid();
  ::prctl(PR_SET_CHILD_SUBREAPER, 1);
  static_cast<void>(std::signal(SIGCHLD, SIG_DFL));
  sigset_t none;  // hearth-bench holds back SIGTERM, which the command must get
  sigemptyset(&none);
  ::pthread_sigmask(SIG_SETMASK, &none, nullptr);

  Supervisor supervisor{std::move(words)};
  supervisor.wait_for_end_or_order();
  if (supervisor.end_all(SIGTERM, patience)) std::_Exit(0);
  supervisor.end_all(SIGKILL, std::chrono::seconds{10});
  std::_Exit(had_to_kill);
}

}  // namespace bench
