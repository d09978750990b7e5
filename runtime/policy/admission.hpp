// Which requests to refuse. docs/scheduler.md, "Admission", gives the reasons.
//
// The aim is that a request ends in about half of its budget, which is the time left to its
// deadline. Its wait for a worker is known when it asks, and is judged at once. A queue that it
// meets afterwards is kept short by a limit on the requests in flight.
//
// No single latency tells a queue from a slow request, and a guess at that can keep itself wrong.
// So the limit is found by trial. Each round follows the requests that were admitted under one
// limit, and sets the next from how they fared. If fewer in flight were no quicker, there was no
// queue. A finding lasts a few rounds or seconds, unless each later round bears it out.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <hearth/admission.hpp>
#include <limits>

#include "policy/fairness.hpp"
#include "policy/tuning.hpp"

namespace hearth::detail::policy {

using Seconds = std::chrono::duration<double>;
using Pass = AdmissionPass;

struct Arrival {
  Instant now;
  Duration queued{};  // how long fibers like it are waiting for a worker
  Instant deadline = never;
  Priority priority = Priority::normal;
  std::size_t queue_length = 0;  // of those fibers, on its worker
};

enum class Verdict : std::uint8_t { admitted, workers_busy, too_many, too_late };

class Gate {
 public:
  // Fills in `pass` if it admits.
  Verdict enter(const Arrival& arrival, Pass& pass) noexcept;
  void leave(const Pass& pass, Instant now) noexcept;

  // When overload will count as over, unless there is another refusal.
  [[nodiscard]] Instant sheds_until() const noexcept { return s_.sheds_until; }

 private:
  static constexpr double none = std::numeric_limits<double>::infinity();

  // The requests that are being followed. Each figure is a sum over them.
  struct Round {
    Instant opened, closed = never;
    bool has_deadlines = false, has_overrun = false;
    Seconds budget{};
    double log_budget = 0;
    double admitted = 0, in_flight = 0, in_time = 0, missed = 0, cost = 0;
    Seconds latency_in_time{}, budget_missed{};
  };

  // How a round fared. A cost of 1 means that its requests ended just when they were meant to.
  struct Outcome {
    [[nodiscard]] double peak() const noexcept;
    [[nodiscard]] bool is_no_quicker(const Outcome& before) const noexcept;

    double in_flight = 1, cost = none;
  };

  struct Average {
    void add(double sample, double memory) noexcept {
      mean += (sample - mean) / memory;
      mean_square += ((sample * sample) - mean_square) / memory;
    }
    // Each sample counts by its size, so requests that end at once do not hide a queue.
    [[nodiscard]] double weighted() const noexcept { return mean_square / mean; }

    double mean = 0, mean_square = 0;
  };

  // A time in which far more were admitted than left, or than usually come.
  struct Surge {
    Instant began;
    Seconds usual{};  // time inside, before it
    Seconds grace{};  // summed over those admitted
    double admitted = 0, left = 0, peak = 0;
  };

  // Misses may be the requests' own, as when deadlines are too short or a back end is down.
  struct Misses {
    Instant since = never;  // when they first made a round fail, or were last excused
    Instant answered_at;    // when the latest request that did not miss was admitted
    Instant next_trial;
    Seconds hold{};      // for how long they were last excused, if they still are
    double ceiling = 0;  // on the limit, until the next trial
  };

  // Everything that a jump of the clock makes void.
  struct State {
    Instant now, admitted_at, aged_at, sheds_until, next_trial;
    Instant resumed_at;                   // after a silence in which nothing came or went
    std::array<unsigned, 2> in_flight{};  // admitted in this period, and in the one before
    std::size_t calm_queue = 0;           // the run queue's length when its wait was last short
    double rate = 0;                      // of admissions, over about a second
    Seconds inside{};                     // for which the latest tickets were held
    Average used;                         // the share of their budgets that they took
    double calm_used = 0, calm_in_flight = 0;  // before that began to rise
    double limit = none;
    Surge surge;
    Round round;
    Misses misses;
    Outcome last, unlimited;  // the latest round, and the latest that needed no limit
    double own = 0;           // the cost that a lower limit did not reduce
    double step = 0;          // by which the limit grows while that cost holds
  };

  [[nodiscard]] double in_flight() const noexcept { return s_.in_flight[0] + s_.in_flight[1]; }
  [[nodiscard]] Seconds ordinary_time(Seconds at_least) const noexcept;
  [[nodiscard]] bool waits_too_long(const Arrival& arrival) noexcept;
  void advance(Instant now) noexcept;
  void watch_arrivals(const Pass& pass, Seconds gap) noexcept;
  void watch_latency(const Pass& pass, double share, double cost_of_budget) noexcept;
  void follow(Pass& pass) noexcept;
  void review_round() noexcept;
  [[nodiscard]] double judge_misses(double cost, bool many_missed) noexcept;
  [[nodiscard]] double excuse_misses() noexcept;
  [[nodiscard]] double next_limit(double cost, bool many_missed) noexcept;
  [[nodiscard]] double lower_limit(const Outcome& last, double room, bool many_missed) noexcept;
  void begin_round(double limit) noexcept;

  State s_;
  std::uint32_t period_ = 0;
  std::uint32_t round_ = 1;
};

}  // namespace hearth::detail::policy
