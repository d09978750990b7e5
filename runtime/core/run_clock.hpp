// A worker's time, and how it avoids reading the clock at every switch.
//
// A read costs more than a switch. A worker therefore times each run of an ordinary fiber, but
// times brief ones in spans of many runs, alternating with single runs that keep their records
// true. Calls that could give way are sampled likewise. A count cannot notice that runs have grown
// long, so a worker skips reads only while the monitor is cutting its counts short at every period.
#pragma once

#include <algorithm>

#include "core/shared.hpp"

namespace hearth::detail::core {

struct Span {
  Duration length;
  unsigned runs;
};

// For the monitor, once a period. Returns whether any worker still needs it.
template <Host H>
bool cut_counts_short(const Shared<H>& shared) noexcept {
  const auto cut = [&shared](WorkerId id) {
    const bool skips = shared.remote(id).skips_reads.load();
    if (skips) shared.remote(id).demand_clock_read();
    return skips;
  };
  return std::ranges::count_if(shared.built_seats(), cut) != 0;
}

template <Host H>
class RunClock {
 public:
  RunClock(const H& host, Shared<H>& shared, Remote<H>& remote) noexcept
      : host_{host}, remote_{remote}, monitor_{shared.monitor} {}

  // The latest reading.
  [[nodiscard]] const Instant& now() const noexcept { return now_; }
  [[nodiscard]] Instant span_began() const noexcept { return began_; }
  [[nodiscard]] bool has_untimed_runs() const noexcept { return untimed_ != 0; }

  Instant read() noexcept { return now_ = host_.now(); }

  // Begins a span now, leaving out the time since the last one ended.
  void restart() noexcept { began_ = read(); }

  // A brief fiber will most likely have blocked before its first stride is over.
  void begin_run(bool is_brief) noexcept {
    stride_ = is_brief ? first_stride_ : 1;
    remote_.calls_until_read.set(stride_);
  }

  // A brief fiber's run has ended. Returns false if the span must end here.
  bool skip_run() noexcept {
    const unsigned left = remote_.runs_to_skip.get();
    if (left == 0) return false;
    remote_.runs_to_skip.set(left - 1);
    ++untimed_;
    return true;
  }

  // The running fiber has made a call that could give way. If this is false, read_for_call() is
  // due.
  bool skip_call() noexcept {
    const unsigned left = remote_.calls_until_read.get() - 1;
    remote_.calls_until_read.set(left);
    return left != 0;
  }

  // Reads the clock about once in `untimed_span`, however often the fiber calls.
  void read_for_call() noexcept {
    const Instant before = std::max(called_at_, began_);
    called_at_ = read();
    const bool widens = now_ - before < tuning::untimed_span && may_skip(stride_);
    stride_ = widens ? std::min(2 * stride_, tuning::longest_stride) : 1;
    remote_.calls_until_read.set(stride_);
  }

  // `run_ended` is false if the span consists of skipped runs alone.
  Span end_span(bool run_ended) noexcept {
    const Span span{read() - began_, untimed_ + (run_ended ? 1 : 0)};
    unsigned to_skip = 0;
    if (untimed_ != 0) {
      // One that took too long hid a fiber that is no longer brief, which single runs will find.
      if (span.length > tuning::outlier_factor * tuning::untimed_span) {
        single_runs_ = tuning::longest_stride;
      }
      brief_mean_ = span.length / span.runs;
      skippable_ += untimed_;
    } else if (single_runs_ > 0) {
      --single_runs_;
    } else if (span.length < tuning::brief_run && may_skip(1)) {
      const Duration typical = std::max({brief_mean_, span.length / 2, Duration{1}});
      const auto runs = static_cast<unsigned>(
          std::min<Duration::rep>(tuning::untimed_span / typical, tuning::longest_stride));
      to_skip = std::max(runs, 2U) - (++spans_ % 2);  // so the single run rotates
    }
    remote_.runs_to_skip.set(to_skip);
    began_ = now_;
    untimed_ = 0;
    return span;
  }

  // Once a balance period.
  void review() noexcept {
    if (std::exchange(skippable_, 0) < reads_worth_skipping) stop_skipping();
  }

  // Unless it is allowed, every switch and every call that could give way reads the clock.
  void allow_skipping(bool is_allowed) noexcept {
    is_skipping_allowed_ = is_allowed;
    if (!is_allowed) stop_skipping();
  }

  void stop_skipping() noexcept {
    if (std::exchange(first_stride_, 1) == 1) return;
    remote_.demand_clock_read();
    remote_.skips_reads.store(false);
  }

 private:
  // In a balance period. Fewer would not repay the monitor's wakes.
  static constexpr std::uint64_t reads_worth_skipping =
      tuning::balance_period / tuning::untimed_span;

  bool may_skip(unsigned reads) noexcept {
    skippable_ += reads;
    if (first_stride_ == 1 && skippable_ >= reads_worth_skipping && is_skipping_allowed_)
        [[unlikely]] {
      first_stride_ = tuning::first_stride;
      remote_.skips_reads.store(true);  // before the ring, as park_gate.hpp has it
      monitor_.ring();
    }
    return first_stride_ != 1;
  }

  const H& host_;
  Remote<H>& remote_;
  H::Doorbell& monitor_;
  Instant now_ = host_.now();
  Instant began_ = now_;
  Instant called_at_;
  Duration brief_mean_{};
  std::uint64_t skippable_ = 0;  // reads in this balance period that were skipped, or might be
  unsigned first_stride_ = 1;    // while nothing may be skipped
  unsigned stride_ = 1;
  unsigned untimed_ = 0;
  unsigned single_runs_ = 0;
  unsigned spans_ = 0;
  bool is_skipping_allowed_ = true;
};

}  // namespace hearth::detail::core
