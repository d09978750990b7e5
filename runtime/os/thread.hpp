// Settings of the calling thread.
#pragma once

#include <pthread.h>
#include <sys/prctl.h>

#include <csignal>
#include <string>

#include "os/mapping.hpp"

namespace hearth::detail::os {

inline void name_this_thread(const std::string& name) noexcept {
  ::pthread_setname_np(::pthread_self(), name.c_str());
}

// By default the kernel may delay a futex or epoll timeout by 50 µs to batch it with others.
inline void make_timeouts_precise() noexcept { ::prctl(PR_SET_TIMERSLACK, 1UL); }

// What asks a worker for its stack. Its default action is nothing, so a late one is harmless.
inline constexpr int sample_signal = SIGURG;

// A program that uses sigwait() or signalfd() blocks every signal, and its threads inherit that.
inline void allow_inspection() noexcept {
  sigset_t needed;
  sigemptyset(&needed);
  sigaddset(&needed, sample_signal);
  sigaddset(&needed, SIGSEGV);
  ::pthread_sigmask(SIG_UNBLOCK, &needed, nullptr);
}

// Lets a handler that asks for it run off a fiber's stack, which may be small or have overflowed.
// It takes no memory until then, and leaves alone one that a sanitizer has set up.
class SignalStack {
 public:
  static constexpr std::size_t bytes = std::size_t{128} * 1024;

  SignalStack(const Mapping& all, std::size_t which) noexcept {
    ::sigaltstack(nullptr, &before_);
    const stack_t own{.ss_sp = all.data() + (which * bytes), .ss_flags = 0, .ss_size = bytes};
    if ((before_.ss_flags & SS_DISABLE) != 0) ::sigaltstack(&own, nullptr);
  }
  SignalStack(const SignalStack&) = delete;
  SignalStack& operator=(const SignalStack&) = delete;
  ~SignalStack() { ::sigaltstack(&before_, nullptr); }

 private:
  stack_t before_{};
};

}  // namespace hearth::detail::os
