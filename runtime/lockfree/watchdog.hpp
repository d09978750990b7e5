// When the thread that calls spares must next look at the workers.
//
// A parked worker watches the busy ones. With none parked, a timer stands guard instead, and any
// worker that is getting on puts it off. So it does not ring for as long as no worker is stuck.
//
//   a worker:    arm() as it goes busy with none parked, and between fibers if is_due()
//   the thread:  wake; begin_review(); review until no spare is needed; end_review(); then arm()
//                unless a worker is parked
//
// The timer's state is sequentially consistent, so of a worker that goes busy and a review that
// ends, one sees the other and sets the timer.
//
// To set a timer costs a virtual machine several microseconds, which would show in every request of
// a light load. The timer is therefore short only for a while after a worker has been held up, and
// that while is long enough to keep the holdups that it misses out of the 99th percentile.
#pragma once

#include <algorithm>

#include "lockfree/memory.hpp"
#include "policy/tuning.hpp"

namespace hearth::detail {

template <class Memory = RealMemory>
class Watchdog {
 public:
  // A worker has attended to nothing but one fiber for that long.
  void note_holdup(Duration length, Instant now) noexcept {
    const Duration memory = std::min(length, tuning::long_holdup) * tuning::holdup_rarity;
    if (now + memory > alert_until_.get()) alert_until_.set(now + memory);
  }

  // Whether the timer is set, and has to be set anew.
  [[nodiscard]] bool is_due(Instant now) const noexcept {
    const Instant rings_at = rings_at_.load();
    return rings_at != Instant{} && needs_setting(rings_at, now);
  }

  // The timer then rings after one to two periods, unless a review is under way.
  void arm(const auto& host, Instant now) noexcept {
    const Duration span = 2 * period(now);
    for (Instant seen = rings_at_.load(); needs_setting(seen, now);) {
      if (rings_at_.compare_exchange_strong(seen, now + span)) return host.set_watchdog(span);
    }
  }

  // Begins a review at once, or after the one under way. No worker can put that off for long.
  void ring(const auto& host) noexcept {
    if (rings_at_.exchange(rung) < rung) host.set_watchdog(Duration{1});
  }

  void begin_review() noexcept { rings_at_.store(reviewing); }

  // Fails if it was rung meanwhile.
  bool end_review() noexcept {
    Instant expected = reviewing;
    return rings_at_.compare_exchange_strong(expected, Instant{});
  }

 private:
  static constexpr Instant reviewing = never;
  static constexpr Instant rung = never - Duration{1};

  [[nodiscard]] Duration period(Instant now) const noexcept {
    return now < alert_until_.get() ? tuning::spare_after : tuning::balance_period;
  }

  // The third period allows for another worker's later reading of the clock.
  [[nodiscard]] bool needs_setting(Instant rings_at, Instant now) const noexcept {
    return rings_at < now + period(now) || (rings_at > now + (3 * period(now)) && rings_at < rung);
  }

  Word<Instant, Memory> rings_at_{Instant{}};
  Hint<Instant, Memory> alert_until_;
};

}  // namespace hearth::detail
