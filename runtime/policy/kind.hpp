// What a worker learns about a kind of fiber: those that run one type of callable.
//
// A fiber that serves one request ends before it can learn anything. So a kind is treated as one
// long-lived fiber, whose runs are its members' whole lives.
#pragma once

#include <algorithm>
#include <cstdint>

#include "policy/record.hpp"

namespace hearth::detail::policy {

// A fiber's timed runs so far.
struct Life {
  void add(const Run& run) noexcept {
    nanoseconds += static_cast<std::uint32_t>(to_span(run.length).count());
    if (is_young()) ++runs;
    farthest_move = std::max(farthest_move, run.moved);
  }

  [[nodiscard]] bool is_young() const noexcept { return runs < tuning::long_memory; }

  std::uint32_t nanoseconds = 0;  // it wraps round, which a difference never minds
  std::uint8_t runs = 0;
  Distance farthest_move = Distance::same;
};

class KindRecord {
 public:
  // For a member that has ended young.
  void note(const FiberRecord& record, const Life& life) noexcept {
    const bool was_brief = lives_.warm() < tuning::brief_run;
    lives_.note(Duration{life.nanoseconds}, life.farthest_move);
    // One member that was interrupted must not get the runs of all the next ones timed. `skynet`.
    inherited_ = was_brief ? FiberRecord{} : record;
    inherited_.forget_moves();
    inherited_.borrow(lives_.estimate(), tuning::long_memory);
  }

  // Returns whether the new member now has a move cost. Brief kinds have nothing to pass on.
  bool pass_on(FiberRecord& record) const noexcept {
    if (inherited_.is_brief()) return false;
    const WorkerId last = record.last;
    record = inherited_;
    record.last = last;
    return record.move_cost() != Duration::zero();
  }

 private:
  FiberRecord inherited_;
  MoveCost lives_;
};

}  // namespace hearth::detail::policy
