// Which requests to refuse. docs/scheduler.md, "Admission", gives the reasons.
//
// A request waits for a worker before it asks, and that wait is known. It may wait for a back end
// afterwards, and that wait is inferred: by Little's law the requests in flight take `in flight /
// rate`, and what exceeds a request's own time is queueing. Nothing is refused until the sum of the
// two stands. From then on each is held to the allowed wait.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <hearth/admission.hpp>

#include "policy/fairness.hpp"
#include "policy/standing_queue.hpp"

namespace hearth::detail::policy {

// Requests in flight, but for those that have been for over a period or two. A stalled client or a
// long poll is in no queue, and a few of them would fill the limit.
class InFlight {
 public:
  using Period = std::uint32_t;

  [[nodiscard]] double count() const noexcept { return counts_[0] + counts_[1]; }

  Period add() noexcept {
    ++counts_[period_ % 2];
    return period_;
  }

  // Returns whether it was still counted.
  bool remove(Period added) noexcept {
    const bool is_counted = period_ - added < 2;
    if (is_counted) --counts_[added % 2];
    return is_counted;
  }

  void age(Instant now, Seconds length) noexcept {
    if (now - began_ < length) return;
    began_ = now;
    counts_[++period_ % 2] = 0;
  }

 private:
  Period period_ = 0;
  Instant began_;
  std::array<unsigned, 2> counts_{};
};

struct Arrival {
  Instant now;
  Duration queued{};  // how long fibers like it are waiting for a worker
  Instant deadline = never;
  Priority priority = Priority::normal;
  std::size_t queue_length = 0;  // of those fibers, on its worker
};

enum class Verdict : std::uint8_t { admitted, workers_busy, too_many, too_late };

using Pass = AdmissionPass;

class Gate {
 public:
  explicit Gate(Instant now) noexcept : now_{now}, round_{now} {}

  // Fills in `pass` if it admits.
  Verdict enter(const Arrival& arrival, Pass& pass) noexcept;
  void leave(const Pass& pass, Instant now) noexcept;

  // When overload will count as over, unless there is another refusal.
  [[nodiscard]] Instant sheds_until() const noexcept;

  // What the latest arrival found.
  [[nodiscard]] Seconds wait() const noexcept { return Seconds{wait_}; }

 private:
  // Of about the last `memory` values.
  struct Mean {
    void add(double next, unsigned memory) noexcept {
      count = std::min(count + 1, memory);
      value += (next - value) / count;
    }

    double value = 0;
    unsigned count = 0;
  };

  // The time over which a rate is taken.
  struct Round {
    Instant began;
    unsigned arrived = 0;
    unsigned refused = 0;
    unsigned left = 0;
    unsigned lowest_rank = 0;  // that was admitted
    bool met_limit = false;
    bool has_probe = false;
  };

  // Under overload every request meets the allowed queue. To see their own time, the limit is
  // halved for a few, in the lowest priority that is being admitted.
  struct Probe {
    Instant until;
    unsigned wanted = 0;
    unsigned rank = 0;
    double own = 0;  // before it
  };

  void advance(Instant now) noexcept;
  void end_round() noexcept;
  void plan_probe(const Round& round) noexcept;
  void set_shedding(bool on) noexcept;
  void watch(const Arrival& arrival, double inside) noexcept;
  [[nodiscard]] Verdict judge(const Arrival& arrival, double inside) const noexcept;
  [[nodiscard]] bool takes_sample() noexcept;
  [[nodiscard]] Seconds period() const noexcept;
  [[nodiscard]] double allowance() const noexcept;
  [[nodiscard]] double limit(unsigned rank) const noexcept;
  [[nodiscard]] double slack(const Arrival& arrival) const noexcept;
  [[nodiscard]] bool requests_are_slow() const noexcept;

  Instant now_;
  Instant admitted_at_;
  Instant refused_at_;
  Instant progressed_at_;  // when a request last left, or found none in flight
  InFlight in_flight_;
  double wait_ = 0;

  Round round_;
  double rate_ = 0;  // at which requests leave, per second
  double last_rate_ = 0;
  Mean latency_;
  Mean own_;
  Mean kept_share_;
  unsigned first_samples_ = tuning::fewest_samples;

  std::array<StandingQueue, priority_count> queues_;
  bool is_shedding_ = false;
  double own_at_first_ = 0;  // when that began
  Probe probe_;
  double peak_since_probe_ = 0;
  unsigned left_since_probe_ = 0;
};

}  // namespace hearth::detail::policy
