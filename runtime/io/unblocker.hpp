// Letting signals through that the process was started with blocked.
#pragma once

#include <pthread.h>

#include <csignal>
#include <latch>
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
    if (caller_) ::pthread_sigmask(SIG_UNBLOCK, &signals_, nullptr);
  }
  Unblocker(const Unblocker&) = delete;
  Unblocker& operator=(const Unblocker&) = delete;

  ~Unblocker() {
    if (caller_ && ::pthread_equal(*caller_, ::pthread_self()) != 0) {
      ::pthread_sigmask(SIG_BLOCK, &signals_, nullptr);
    }
    is_over_.count_down();
    fork_detector_.has_forked() ? receiver_.detach() : receiver_.join();
  }

 private:
  sigset_t signals_;
  // A fiber may not come back to its thread, to block the signals again.
  std::optional<pthread_t> caller_ =
      fiber_worker() == nullptr ? std::optional{::pthread_self()} : std::nullopt;
  os::ForkDetector fork_detector_;
  std::latch is_over_{1};
  std::thread receiver_{[this] {
    ::pthread_sigmask(SIG_UNBLOCK, &signals_, nullptr);
    is_over_.wait();
  }};
};

}  // namespace hearth::detail
