// The time of a runtime with one worker, which passes only where that worker would sleep.
#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <hearth/policy.hpp>

#include "os/clock.hpp"
#include "os/error.hpp"

namespace hearth::detail {

class VirtualClock {
 public:
  // While a fiber waits for a thread, to which real time is all that counts.
  class Hold {
   public:
    explicit Hold(VirtualClock* clock) noexcept : clock_{clock} {
      if (clock_ != nullptr) ++clock_->holds_;
    }
    Hold(const Hold&) = delete;
    Hold& operator=(const Hold&) = delete;
    ~Hold() {
      if (clock_ != nullptr) --clock_->holds_;
    }

   private:
    VirtualClock* clock_;
  };

  explicit VirtualClock(std::uint64_t seed) noexcept : seed_{seed} {}

  [[nodiscard]] std::uint64_t seed() const noexcept { return seed_; }
  [[nodiscard]] const std::atomic<Instant>& now() const noexcept { return now_; }
  [[nodiscard]] Duration elapsed() const noexcept { return now_.load() - start_; }

  // Without the rules that wait for time to pass, or set an alarm that is no fiber's.
  static Policy trim(Policy policy) noexcept {
    policy.reservation = Policy::Reservation::off;
    policy.min_run = Policy::MinRun::off;
    policy.spin = policy.steal = false;
    return policy;
  }

  // Lets `span` pass, unless `sleep`, which takes real time, returns news first. The thread that a
  // hold is for may itself be waiting for a timer, so the clock is only slowed then.
  template <class Sleep>
  void pass(Duration span, Sleep sleep) noexcept {
    constexpr Duration century = std::chrono::years{100};
    if (span > century) return static_cast<void>(sleep(Duration::max()));
    if (sleep(holds_ != 0 ? std::max<Duration>(span, std::chrono::seconds{1}) : Duration::zero()))
      return;
    if (elapsed() > century) {
      os::die(
          "virtual time has run for a century: a fiber sets timer after timer, while the others "
          "wait for something that does not come");
    }
    now_ = now_.load() + span;
  }

 private:
  std::uint64_t seed_;
  Instant start_ = os::now();
  std::atomic<Instant> now_{start_};
  unsigned holds_ = 0;
};

}  // namespace hearth::detail
