// The scheduler's time, and how a worker avoids reading it at every switch.
#pragma once

#include <algorithm>
#include <atomic>
#include <hearth/detail/time.hpp>

#include "os/clock.hpp"
#include "policy/tuning.hpp"
#include "sched/hint.hpp"

namespace hearth::detail {

// The steady clock, or one that a test sets by hand.
class Clock {
 public:
  explicit Clock(const std::atomic<Instant>* manual = nullptr) noexcept : manual_{manual} {}

  [[nodiscard]] Instant read() const noexcept {
    return manual_ == nullptr ? os::now() : manual_->load();
  }

 private:
  const std::atomic<Instant>* manual_;
};

// A clock read costs more than a switch. A worker therefore times each run of an ordinary fiber,
// but times brief ones in spans of many runs, alternating with single runs that keep their records
// true. A span that took too long hid a fiber that is no longer brief, and runs are then timed
// singly for a while to find it.
class RunClock {
 public:
  struct Span {
    Duration length;
    unsigned runs;
  };

  explicit RunClock(Clock clock) noexcept : clock_{clock} { restart(); }

  // The latest reading.
  [[nodiscard]] Instant now() const noexcept { return now_; }
  [[nodiscard]] Instant span_began() const noexcept { return began_; }
  [[nodiscard]] bool has_untimed_runs() const noexcept { return untimed_ != 0; }

  Instant read() noexcept { return now_ = clock_.read(); }

  // Begins a span now, leaving out the time since the last one ended.
  void restart() noexcept { began_ = read(); }

  // Any thread may call it.
  void time_next_run() noexcept { allowance_.set(0); }

  [[nodiscard]] bool may_skip() const noexcept { return allowance_.get() != 0; }

  // A brief fiber's run has ended. Returns false if the span must end here.
  bool skip() noexcept {
    const unsigned left = allowance_.get();
    if (left == 0) return false;
    allowance_.set(left - 1);
    ++untimed_;
    return true;
  }

  // `run_ended` is false if the span consists of skipped runs alone.
  Span end_span(bool run_ended) noexcept {
    const Span span{read() - began_, untimed_ + (run_ended ? 1 : 0)};
    if (untimed_ != 0) {
      if (span.length > 4 * tuning::untimed_span) single_runs_ = tuning::untimed_runs;
      brief_mean_ = span.length / span.runs;
      allowance_.set(0);
    } else if (single_runs_ > 0) {
      --single_runs_;
    } else if (span.length < tuning::brief_run) {
      const Duration typical = std::max({brief_mean_, span.length / 2, Duration{1}});
      const auto runs = static_cast<unsigned>(
          std::min<Duration::rep>(tuning::untimed_span / typical, tuning::untimed_runs));
      allowance_.set(std::max(runs, 3U) - (++spans_ % 2));  // so the single run rotates
    } else {
      allowance_.set(0);
    }
    began_ = now_;
    untimed_ = 0;
    return span;
  }

 private:
  Clock clock_;
  Instant now_;
  Instant began_;
  Duration brief_mean_{};
  Hint<unsigned> allowance_;
  unsigned untimed_ = 0;
  unsigned single_runs_ = 0;
  unsigned spans_ = 0;
};

}  // namespace hearth::detail
