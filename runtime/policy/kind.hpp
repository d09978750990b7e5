// What the scheduler learns about a kind of fiber: those that run one type of callable.
//
// A fiber that serves one request ends before it can learn anything. So a kind is treated as one
// long-lived fiber, whose runs are its members' whole lives.
#pragma once

#include <algorithm>
#include <cstdint>

#include "policy/record.hpp"

namespace hearth::detail::policy {

enum class KindId : std::uint8_t {};

inline constexpr KindId no_kind{0};

// A fiber's timed runs so far.
class Life {
 public:
  void add(const Run& run) noexcept {
    ran_ += static_cast<std::uint32_t>(to_span(run.length).count());
    if (is_young()) ++runs_;
    note_move(run.moved);
  }

  void note_move(Distance moved) noexcept { farthest_ = std::max(farthest_, moved); }

  // It wraps round, which a young fiber's seldom does, and a difference never minds.
  [[nodiscard]] std::uint32_t nanoseconds() const noexcept { return ran_; }
  [[nodiscard]] bool is_young() const noexcept { return runs_ < tuning::youth; }
  [[nodiscard]] bool has_moved() const noexcept { return farthest_ != Distance::same; }
  [[nodiscard]] Distance farthest_move() const noexcept { return farthest_; }

 private:
  std::uint32_t ran_ = 0;
  std::uint8_t runs_ = 0;
  Distance farthest_ = Distance::same;
};

// What a fiber that ends young leaves behind.
struct Ending {
  FiberRecord record;
  Life life;
  Duration refill;  // refill_time() of its worker
  Policy policy{};
};

class KindRecord {
 public:
  // The record with which a new member starts.
  [[nodiscard]] const FiberRecord& heritage() const noexcept { return heritage_; }

  void note(const Ending& ending) noexcept {
    const Duration length{ending.life.nanoseconds()};
    if (life_ == Span::zero()) life_ = to_span(length);
    moves_.note(length, ending.life.farthest_move(), life_, ending.refill, ending.policy);
    // One member that was interrupted must not get the runs of all the next ones timed. `skynet`.
    heritage_ = life_ < tuning::brief_run ? FiberRecord{} : ending.record.legacy();
    life_ = blend(life_, without_outlier(length, life_));
    const Duration most = std::min<Duration>(ending.refill, tuning::dearest_move * Duration{life_});
    heritage_.borrow(moves_.estimate(life_, most, ending.policy), tuning::youth);
  }

 private:
  FiberRecord heritage_;
  Span life_{};
  MoveCost moves_;
};

}  // namespace hearth::detail::policy
