// libc's sleeps.
#include "hooks/calls.hpp"
#include "hooks/cooperation.hpp"

namespace hearth::detail {

int hooked::clock_nanosleep(Cooperation& self, clockid_t clock, int flags, const timespec* time,
                            timespec* left) noexcept {
  const bool follows_time =
      clock == CLOCK_MONOTONIC || clock == CLOCK_REALTIME || clock == CLOCK_BOOTTIME;
  if (!follows_time || time == nullptr || !is_valid(*time))
    return original::clock_nanosleep(clock, flags, time, left);
  const bool is_absolute = (flags & TIMER_ABSTIME) != 0;
  const Instant until = is_absolute ? instant_of(clock, *time) : from_now(span_of(*time));
  if (self.sleep_until(until)) return 0;
  const IoResult refusal = self.refuse();
  if (left != nullptr && !is_absolute) *left = time_left_until(until);
  return static_cast<int>(-refusal);
}

int hooked::nanosleep(Cooperation& self, const timespec* span, timespec* left) noexcept {
  return self.answer(-clock_nanosleep(self, CLOCK_MONOTONIC, 0, span, left));
}

int hooked::usleep(Cooperation& self, useconds_t span) noexcept {
  return nanosleep(self, os::Timeout{std::chrono::microseconds{span}}.get(), nullptr);
}

unsigned hooked::sleep(Cooperation& self, unsigned seconds) noexcept {
  timespec left{.tv_sec = seconds, .tv_nsec = 0};
  return nanosleep(self, &left, &left) == 0 ? 0 : static_cast<unsigned>(left.tv_sec);
}

}  // namespace hearth::detail
