// Keeps a library's writes from raising SIGPIPE, and leaves the process's handling of it alone.
#pragma once

#include <pthread.h>

#include <csignal>
#include <ctime>

namespace hearth::detail {

// Blocks the signal on this thread, and discards one that comes meanwhile. The mask is the
// thread's, so no wait may fall within the guard's life.
class SigpipeGuard {
 public:
  SigpipeGuard() noexcept {
    sigemptyset(&only_sigpipe_);
    sigaddset(&only_sigpipe_, SIGPIPE);
    sigset_t set;
    ::pthread_sigmask(SIG_BLOCK, &only_sigpipe_, &set);
    was_blocked_ = sigismember(&set, SIGPIPE) == 1;
    // One that was waiting already is the program's.
    discards_ = !was_blocked_ || ::sigpending(&set) != 0 || sigismember(&set, SIGPIPE) != 1;
  }
  SigpipeGuard(const SigpipeGuard&) = delete;
  SigpipeGuard& operator=(const SigpipeGuard&) = delete;
  ~SigpipeGuard() {
    if (const timespec at_once{}; discards_) ::sigtimedwait(&only_sigpipe_, nullptr, &at_once);
    if (!was_blocked_) ::pthread_sigmask(SIG_UNBLOCK, &only_sigpipe_, nullptr);
  }

  // For a caller who knows that it has raised none. One from elsewhere is then delivered.
  void discard_nothing() noexcept { discards_ = false; }

 private:
  sigset_t only_sigpipe_{};
  bool was_blocked_;
  bool discards_;
};

}  // namespace hearth::detail
