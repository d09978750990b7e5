// The steady clock, and a thread's own.
#pragma once

#include <pthread.h>

#include <chrono>
#include <ctime>
#include <hearth/detail/time.hpp>

#include "os/system_call.hpp"

namespace hearth::detail::os {

inline Instant now() noexcept {
  timespec time;  // NOLINT(cppcoreguidelines-pro-type-member-init): filled on the next line
  ::clock_gettime(CLOCK_MONOTONIC, &time);
  return Instant{std::chrono::seconds{time.tv_sec} + Duration{time.tv_nsec}};
}

// The clocks with negative numbers belong to threads, processes and devices.
constexpr bool may_be_threads_clock(clockid_t clock) noexcept {
  return clock < 0 || clock == CLOCK_THREAD_CPUTIME_ID;
}

inline Duration thread_cpu_time(clockid_t clock = CLOCK_THREAD_CPUTIME_ID) noexcept {
  timespec time{};
  ::clock_gettime(clock, &time);
  return std::chrono::seconds{time.tv_sec} + Duration{time.tv_nsec};
}

inline Duration cpu_time_of(pthread_t thread) noexcept {
  clockid_t clock{};
  return ::pthread_getcpuclockid(thread, &clock) == 0 ? thread_cpu_time(clock) : Duration::zero();
}

// Zero for a negative span.
inline timespec as_timespec(Duration span) noexcept {
  if (span <= Duration::zero()) return {};
  const auto seconds = std::chrono::floor<std::chrono::seconds>(span);
  return {.tv_sec = seconds.count(), .tv_nsec = (span - seconds).count()};
}

// A timeout as system calls take it: a pointer that is null for no limit.
class Timeout {
 public:
  explicit Timeout(Duration span) noexcept
      : time_{as_timespec(span)}, limited_{span != Duration::max()} {}

  static Timeout until(Instant time) noexcept {
    return Timeout{time == never ? Duration::max() : time - now()};
  }

  [[nodiscard]] const timespec* get() const noexcept { return limited_ ? &time_ : nullptr; }

 private:
  timespec time_;
  bool limited_;
};

inline void nap(Duration span) noexcept {
  system_call(SYS_clock_nanosleep, CLOCK_MONOTONIC, 0, Timeout{span}.get(), nullptr);
}

}  // namespace hearth::detail::os
