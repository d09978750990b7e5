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

#include "policy/fairness.hpp"
#include "policy/request_time.hpp"

namespace hearth::detail::policy {

struct Arrival {
  Instant now;
  Duration queued{};  // how long fibers like it are waiting for a worker
  Instant deadline = never;
  Priority priority = Priority::normal;
};

enum class Verdict : std::uint8_t { admitted, workers_busy, too_many, too_late };

struct Pass {
  Instant admitted_at;
  Instant deadline;
  Sample::Id sample = 0;
};

class Gate {
 public:
  explicit Gate(Instant now) noexcept;

  // Fills in `pass` if it admits.
  Verdict enter(const Arrival& arrival, Pass& pass) noexcept;
  void leave(const Pass& pass, Instant now) noexcept;

  [[nodiscard]] std::size_t in_flight() const noexcept { return in_flight_; }
  [[nodiscard]] bool is_shedding(Instant now) const noexcept;

  // What the latest arrival found.
  [[nodiscard]] Seconds wait() const noexcept { return Seconds{wait_}; }

 private:
  struct Round {
    Instant began;
    unsigned arrived = 0;
    unsigned refused = 0;
    unsigned in_time = 0;
    unsigned lowest_rank = 0;  // that was admitted
    bool met_limit = false;
    bool has_probe = false;
    Times times{};
  };

  void advance(Instant now) noexcept;
  void end_round() noexcept;
  void learn(const Times& times) noexcept;
  void begin_sample() noexcept;
  void set_shedding(bool on) noexcept;
  [[nodiscard]] double allowance() const noexcept;
  [[nodiscard]] double wait_inside() const noexcept;
  [[nodiscard]] Verdict judge(const Arrival& arrival, double inside) const noexcept;

  Instant now_;
  Instant admitted_at_;
  Instant refused_at_;
  std::size_t in_flight_ = 0;
  Duration ages_{};  // of those, summed
  double wait_ = 0;

  Round round_;
  double rate_ = 0;  // of requests that end in time, per second
  double last_rate_ = 0;

  Sample sample_;
  Times own_;  // of requests that met no queue
  double samples_ = 0;

  std::array<StandingQueue, priority_count> queues_;
  bool is_shedding_ = false;
  bool is_probing_ = false;
  unsigned probed_rank_ = 0;
  unsigned rounds_to_probe_ = 0;
};

}  // namespace hearth::detail::policy
