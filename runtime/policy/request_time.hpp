// How long admitted requests take.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "policy/standing_queue.hpp"

namespace hearth::detail::policy {

// Some requests' times, in seconds.
struct Times {
  void add(double time) noexcept { *this = {count + 1, sum + time, squares + (time * time)}; }
  void add(const Times& more) noexcept {
    *this = {count + more.count, sum + more.sum, squares + more.squares};
  }
  void keep(double share) noexcept { *this = {count * share, sum * share, squares * share}; }

  [[nodiscard]] double mean() const noexcept { return count > 0 ? sum / count : 0; }

  // The standard error of that.
  [[nodiscard]] double error() const noexcept {
    return count > 1 ? std::sqrt(std::max((squares / count) - (mean() * mean()), 0.0) / count) : 0;
  }

  // The mean age of those in flight at some moment, which are more often the long ones.
  [[nodiscard]] double mean_age() const noexcept { return sum > 0 ? squares / sum / 2 : 0; }

  double count = 0;
  double sum = 0;
  double squares = 0;
};

// A run of requests that were admitted in a row, and are followed until all have ended. Those that
// merely end in some interval would be the quick ones.
class Sample {
 public:
  using Id = std::uint32_t;  // zero for none

  void begin(Instant now, unsigned least, Duration span) noexcept {
    id_ = std::max<Id>(id_ + 1, 1);
    least_ = least;
    open_until_ = now + span;
    is_open_ = true;
    pending_ = 0;
    times_ = {};
  }

  [[nodiscard]] bool is_open() const noexcept { return is_open_; }

  Id join(Instant now) noexcept {
    if (!is_open_) return 0;
    ++pending_;
    last_joined_at_ = now;
    is_open_ = times_.count + pending_ < least_ || now < open_until_;
    return id_;
  }

  void leave(Id id, Seconds time) noexcept {
    if (id != id_) return;
    --pending_;
    times_.add(time.count());
  }

  [[nodiscard]] bool is_complete(Instant now) const noexcept {
    return !is_open_ && (pending_ == 0 || now - last_joined_at_ >= tuning::longest_sample);
  }

  [[nodiscard]] Times times() const noexcept {
    const double longest = Seconds{tuning::longest_sample}.count();
    Times all = times_;
    all.add({pending_, pending_ * longest, pending_ * longest * longest});
    return all;
  }

 private:
  Id id_ = 0;
  unsigned least_ = 0;
  bool is_open_ = false;
  Instant open_until_;
  Instant last_joined_at_;
  double pending_ = 0;
  Times times_;
};

}  // namespace hearth::detail::policy
