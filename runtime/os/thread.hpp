// Settings of the calling thread, and the state of another.
#pragma once

#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <future>
#include <string>
#include <thread>

#include "os/clock.hpp"
#include "os/error.hpp"
#include "os/fd.hpp"
#include "os/mapping.hpp"

namespace hearth::detail::os {

inline void name_this_thread(const std::string& name) noexcept {
  ::pthread_setname_np(::pthread_self(), name.c_str());
}

// Starts a thread that calls `settle` and then `run`, and returns between the two. Throws
// std::system_error.
template <class Settle, class Run>
std::thread start_thread(const std::string& name, const Settle& settle, Run run) try {
  std::promise<void> settled;
  const std::future<void> has_settled = settled.get_future();
  std::thread thread{[&, run, settled = std::move(settled)]() mutable {
    settle();
    name_this_thread(name);
    settled.set_value();
    run();
  }};
  has_settled.wait();
  return thread;
} catch (const std::system_error& error) {
  fail(error.code().value(), "cannot start the thread " + name);
}

// How long the kernel may delay a futex or epoll timeout to batch it with others: 50 µs by default.
inline Duration timer_slack() noexcept {
  return Duration{::prctl(PR_GET_TIMERSLACK, 0UL, 0UL, 0UL, 0UL)};
}

// Zero does not restore that default, but the slack that this thread inherited from its creator.
inline void set_timer_slack(Duration slack) noexcept {
  ::prctl(PR_SET_TIMERSLACK, static_cast<unsigned long>(slack.count()), 0UL, 0UL, 0UL);
}

inline void make_timeouts_precise() noexcept { set_timer_slack(Duration{1}); }

// From Linux 6.12, a thread with a shorter time slice preempts one that computes as soon as it
// wakes, and not at the next tick. It gets no more CPU time, and threads that it starts do not
// inherit it.
inline void ask_for_short_slices() noexcept {
  struct {  // libc has sched_attr only from 2.41
    std::uint32_t size, policy;
    std::uint64_t flags;
    std::int32_t nice;
    std::uint32_t priority;
    std::uint64_t slice_ns, deadline, period;
  } settings{};
  if (::syscall(SYS_sched_getattr, 0, &settings, sizeof settings, 0) != 0) return;
  if (settings.policy != SCHED_OTHER) return;
  constexpr std::uint64_t reset_on_fork = 1;  // which would also take a negative nice value away
  settings.flags = settings.nice >= 0 ? reset_on_fork : 0;
  settings.slice_ns = 100'000;
  ::syscall(SYS_sched_setattr, 0, &settings, 0);
}

// Tells whether a thread of this process is blocked in the kernel, as opposed to running or
// runnable. A stuck thread may hold any of libc's locks, so this uses no stream and no heap.
class SleepProbe {
 public:
  // On the thread itself. A program that must get its own numbers cannot have files opened behind
  // its back, so the file is then kept open if `may_keep`, and otherwise the CPU time must do.
  void attach(bool may_keep) noexcept {
    static_cast<void>(
        std::snprintf(path_.data(), path_.size(), "/proc/self/task/%d/stat", ::gettid()));
    thread_ = ::pthread_self();
    if (may_keep && own_descriptors::are_kept_high()) kept_ = Fd::own(open());
  }

  // For one other thread at a time. The thread is taken to be if the kernel cannot be asked.
  [[nodiscard]] bool is_asleep() noexcept {
    if (!kept_ && own_descriptors::are_kept_high()) {
      const Duration used = cpu_time_of(thread_);
      return std::exchange(cpu_time_when_asked_, used) == used;
    }
    const Fd opened{kept_ ? -1 : open()};
    std::array<char, 64> text{};
    return ::pread((kept_ ? kept_ : opened).get(), text.data(), text.size() - 1, 0) <= 0 ||
           std::strstr(text.data(), ") R ") == nullptr;
  }

 private:
  [[nodiscard]] int open() const noexcept { return ::open(path_.data(), O_RDONLY | O_CLOEXEC); }

  std::array<char, 40> path_{};
  Fd kept_;
  pthread_t thread_{};
  Duration cpu_time_when_asked_{};
};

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
  // Throws std::system_error.
  SignalStack() {
    ::sigaltstack(nullptr, &before_);
    const stack_t own{.ss_sp = memory_.data(), .ss_flags = 0, .ss_size = bytes};
    if ((before_.ss_flags & SS_DISABLE) != 0) ::sigaltstack(&own, nullptr);
  }
  SignalStack(const SignalStack&) = delete;
  SignalStack& operator=(const SignalStack&) = delete;
  ~SignalStack() { ::sigaltstack(&before_, nullptr); }

 private:
  static constexpr std::size_t bytes = std::size_t{128} * 1024;

  Mapping memory_{bytes};
  stack_t before_{};
};

}  // namespace hearth::detail::os
