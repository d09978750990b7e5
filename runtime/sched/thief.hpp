// Carries out what policy/steal.hpp decides: takes other workers' fibers, timers and I/O.
#pragma once

#include "policy/steal.hpp"
#include "sched/worker.hpp"

namespace hearth::detail {

// One look at other workers, as of the worker's latest clock reading. Each call returns whether it
// found anything, which is then in the worker's own queue or has been placed by the wakeup rules.
class Thief {
 public:
  explicit Thief(Worker& worker) noexcept;

  // A few busy workers, nearest first.
  bool look_nearby(unsigned round) noexcept;

  // One worker, to the end of its queue.
  bool look_at(WorkerId victim) noexcept;

  // Every worker that is not parked.
  bool sweep() noexcept;

  // For a busy worker: takes one fiber if that evens a lasting imbalance.
  void even_out(WorkerId victim) noexcept;

  // The earliest time at which something that it had to leave may be taken.
  [[nodiscard]] Instant lead() const noexcept { return lead_; }

 private:
  using Theft = policy::Theft<LiveView>;

  bool visit(WorkerId victim, std::size_t depth) noexcept;
  bool serve_events(const Theft& theft, Station& victim) noexcept;
  bool steal_queued(const Theft& theft, WorkerId victim, std::size_t depth) noexcept;
  bool steal_inbox(const Theft& theft, WorkerId victim) noexcept;
  bool steal_next(const Theft& theft, WorkerId victim) noexcept;
  bool is_ripe(Instant time) noexcept;
  bool is_mine(const Theft& theft, WorkerId victim) noexcept;
  void keep(Fiber& fiber, Count reason) noexcept;
  void shift_load(const Fiber& fiber, Station& victim) noexcept;

  Worker& worker_;
  Scheduler& scheduler_;
  LiveView view_;
  Instant now_;
  Instant lead_ = never;
  bool deferred_ = false;  // this victim's fibers were left to another thief
};

}  // namespace hearth::detail
