// Letting signals through that the process was started with blocked.
#pragma once

#include <pthread.h>
#include <semaphore.h>

#include <csignal>
#include <optional>
#include <thread>

#include "os/fork_detector.hpp"
#include "sched/wait.hpp"

namespace hearth::detail {

// A process inherits its signal mask, so every thread may be blocking a signal. This unblocks it on
// the calling thread, which may raise it for itself, and on one of its own, in case that one ends.
class Unblocker {
 public:
  explicit Unblocker(const sigset_t& signals) : signals_{signals} {
    ::sem_init(&is_over_, 0, 0);
    receiver_ = std::thread{[this] { receive(); }};
    if (caller_) ::pthread_sigmask(SIG_UNBLOCK, &signals_, nullptr);
  }
  Unblocker(const Unblocker&) = delete;
  Unblocker& operator=(const Unblocker&) = delete;

  ~Unblocker() {
    if (caller_ && ::pthread_equal(*caller_, ::pthread_self()) != 0) {
      ::pthread_sigmask(SIG_BLOCK, &signals_, nullptr);
    }
    ::sem_post(&is_over_);
    fork_detector_.has_forked() ? receiver_.detach() : receiver_.join();
    ::sem_destroy(&is_over_);
  }

 private:
  // ThreadSanitizer holds a signal back from a thread that waits in a bare futex, as on a latch.
  void receive() noexcept {
    ::pthread_sigmask(SIG_UNBLOCK, &signals_, nullptr);
    while (::sem_wait(&is_over_) != 0) {
    }
  }

  sigset_t signals_;
  // A fiber may not come back to its thread, to block the signals again.
  std::optional<pthread_t> caller_ =
      fiber_worker() == nullptr ? std::optional{::pthread_self()} : std::nullopt;
  os::ForkDetector fork_detector_;
  sem_t is_over_{};
  std::thread receiver_;
};

}  // namespace hearth::detail
