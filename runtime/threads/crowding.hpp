// Whether busy kernel threads leave the workers enough of the CPUs.
//
// The kernel gives a worker one thread's share, however many threads it carries. Beside a few busy
// ones those get more on their kernel threads, so all go there for a while. Then all try again
// together, since any that stayed behind would be among the busy ones.
#pragma once

#include <algorithm>
#include <atomic>
#include <hearth/detail/time.hpp>

#include "lockfree/memory.hpp"

namespace hearth::detail {

// For any thread. A race can only change the length of one absence.
class Crowding {
 public:
  static constexpr Duration shortest_absence = std::chrono::milliseconds{250};
  static constexpr Duration longest_absence = 32 * shortest_absence;

  // A crowded worker may go this long without a turn in which to say so.
  static constexpr Duration memory = std::chrono::seconds{1};

  // While more and more threads are away, those that have yet to leave are the crowd. It counts
  // only once their number has not grown for the first of these, or has grown for the second.
  static constexpr Duration settling = std::chrono::milliseconds{50};
  static constexpr Duration longest_growth = memory / 2;

  void note_leaving(Instant now) noexcept {
    const unsigned away = ++away_;
    if (away <= most_away_.get() || keeps_threads_back(now)) return;
    most_away_.set(away);
    if (now - grew_at_.get() >= settling) grows_since_.set(now);
    grew_at_.set(now);
  }

  // Once half have gone, any that come next are growth again.
  void note_return() noexcept {
    if (const unsigned away = --away_; away <= most_away_.get() / 2) most_away_.set(away);
  }

  [[nodiscard]] bool keeps_threads_back(Instant now) const noexcept { return now < until_.get(); }

  // Whether it would mean anything if a worker were crowded out.
  [[nodiscard]] bool is_settled(Instant now) const noexcept {
    return !keeps_threads_back(now) &&
           (now - grew_at_.get() >= settling || now - grows_since_.get() >= longest_growth);
  }

  // The workers are crowded out. If they were at the last try too, the next comes twice as late.
  void note(Instant now) noexcept {
    if (!is_settled(now)) return;
    most_away_.set(0);
    const bool recurs = now - until_.get() < memory;
    absence_.set(std::clamp(recurs ? 2 * absence_.get() : Duration::zero(), shortest_absence,
                            longest_absence));
    until_.set(now + absence_.get());
  }

 private:
  std::atomic<unsigned> away_{0};
  Hint<unsigned> most_away_;  // lately
  Hint<Instant> grows_since_;
  Hint<Instant> grew_at_;
  Hint<Instant> until_;
  Hint<Duration> absence_;
};

}  // namespace hearth::detail
