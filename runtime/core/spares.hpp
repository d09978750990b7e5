// When the threads in reserve run: spares, and workers for which the process no longer has a CPU.
//
// Each is *inactive* until it is needed: it is never listed as idle, watches nobody, and passes on
// any fiber that is not pinned to it. Once called it is an idle worker that also sweeps the stuck
// ones at every watch period. There is one for each stuck worker, so as many threads keep running
// fibers as there are active workers.
//
// A thread is stuck if one fiber keeps it asleep in the kernel, or computes for much longer than
// its runs usually take. Where long runs are the rule, they do best in order of arrival. Beside a
// rare one, the kernel shares its CPU with the spare, as it would between threads. That cannot add
// to the work done, so only a few such threads are replaced at once, and the rest slowly. A thread
// that has merely been preempted is not stuck: a spare would preempt it further, and be preempted
// in turn.
#pragma once

#include <algorithm>
#include <ranges>
#include <vector>

#include "core/shared.hpp"
#include "policy/steal.hpp"

namespace hearth::detail::core {

// Where a fiber that needs a worker goes from a spare.
template <Host H>
WorkerId least_stuck_worker(const Shared<H>& shared) noexcept {
  const auto workers = shared.topology.all_seats() | std::views::take(shared.topology.workers());
  return std::ranges::max(workers, {}, [&](WorkerId id) {
    return shared.remote(id).is_busy() ? shared.remote(id).attended_at.get() : never;
  });
}

template <Host H>
class Spares {
 public:
  explicit Spares(Shared<H>& shared)
      : shared_{shared}, topology_{shared.topology}, runs_(topology_.seats()) {}

  // For the helper thread. Calls or dismisses one spare, and returns whether to review again
  // after `spare_after`. `threads.start_spare(id)` must give a spare its Remote and a thread,
  // unless it has them or none can be had, and returns whether it has. `threads.cpu_time(id)` and
  // `threads.is_asleep(id)` ask the kernel about a thread.
  template <class Threads>
  bool review(Instant now, Threads& threads) noexcept {
    recall_workers(policy::steals(shared_.policy()));
    if (!policy::calls_spares(shared_.policy()) || !shared_.has_reserve()) return dismiss_spares();

    const Census count = take_census(now, threads);
    const unsigned wanted = std::max(count.stuck_workers, std::min(count.stuck_spares, 1U));
    const bool is_short = count.free_spares < wanted && !count.any_idle;
    if (is_short && count.first_inactive != no_worker && may_add_thread(count, now) &&
        threads.start_spare(count.first_inactive)) {
      call(count.first_inactive, count.uncovered);
      called_at_ = now;
    }
    if (count.free_spares > wanted) set_inactive(count.last_free, true);
    return is_short || count.free_spares + count.stuck_spares != 0 ||
           (count.any_suspect && !count.any_idle);
  }

  // After a review. A parked worker will watch the busy ones, or arm it as it goes busy itself.
  [[nodiscard]] bool needs_watchdog() const noexcept {
    return policy::steals(shared_.policy()) && shared_.has_reserve() &&
           !shared_.watch.has_parked_worker();
  }

 private:
  enum class Hold : std::uint8_t { none, suspected, computing, asleep };

  // What is known of a thread's present run, from the first review that found it long.
  struct Run {
    Instant began = never;
    Duration first_cpu_time{};  // then, or when it was last found asleep
    Duration latest_cpu_time{};
    Hold hold = Hold::none;
  };

  // Seats are added from the last to the first.
  struct Census {
    void add(WorkerId id, const Remote<H>& remote, bool in_reserve, Hold hold) noexcept {
      any_suspect |= hold == Hold::suspected;
      if (hold >= Hold::computing && in_reserve) {
        ++stuck_spares;
        if (hold == Hold::computing) ++computing_spares;
      } else if (hold >= Hold::computing) {
        if (stuck_workers++ <= free_spares) uncovered = id;
      } else if (remote.inactive.load()) {
        if (!remote.is_busy()) first_inactive = id;
      } else {
        any_idle |= !remote.is_busy();
        if (in_reserve && free_spares++ == 0) last_free = id;
      }
    }

    unsigned stuck_workers = 0;
    unsigned free_spares = 0;  // on duty, and not stuck themselves
    unsigned stuck_spares = 0;
    unsigned computing_spares = 0;
    bool any_idle = false;
    bool any_suspect = false;
    WorkerId uncovered{};  // a stuck worker for the next spare to stand in for
    WorkerId last_free = no_worker;
    WorkerId first_inactive = no_worker;
  };

  // Under a policy that does not steal, fibers stay where they are, and every worker runs.
  [[nodiscard]] bool is_in_reserve(WorkerId id, bool steals) const noexcept {
    return topology_.is_spare(id) || (steals && shared_.remote(id).is_surplus.get());
  }

  [[nodiscard]] bool may_add_thread(const Census& count, Instant now) const noexcept {
    const unsigned active = topology_.workers() - shared_.surplus_workers();
    return count.computing_spares < tuning::computing_spares * active ||
           now - called_at_ >= tuning::long_holdup;
  }

  bool dismiss_spares() noexcept {
    for (const WorkerId id : shared_.built_seats() | std::views::drop(topology_.workers()))
      set_inactive(id, true);
    return false;
  }

  void recall_workers(bool steals) noexcept {
    for (const WorkerId id : topology_.all_seats() | std::views::take(topology_.workers())) {
      if (!shared_.remote(id).inactive.load()) continue;
      set_inactive(id, is_in_reserve(id, steals));
    }
  }

  void call(WorkerId id, WorkerId stuck) noexcept {
    shared_.remote(id).victim.store(stuck);
    if (topology_.is_spare(id)) {
      shared_.remote(id).number.set(stuck);
      shared_.spares_called.set(shared_.spares_called.get() + 1);
    }
    set_inactive(id, false);
  }

  template <class Threads>
  Hold examine(WorkerId id, Instant now, Threads& threads) noexcept {
    const Remote<H>& remote = shared_.remote(id);
    const Instant began = remote.attended_at.get();
    if (!remote.is_stuck(now, tuning::spare_after)) return Hold::none;
    const Duration cpu_time = threads.cpu_time(id);
    Run& run = runs_[index(id)];
    if (run.began != began) run = {began, cpu_time, cpu_time, Hold::suspected};
    constexpr Duration busy_between_reviews = tuning::spare_after / 2;
    const bool seems_quiet =
        cpu_time - std::exchange(run.latest_cpu_time, cpu_time) < busy_between_reviews;
    const Duration usual = shared_.remote(remote.number.get()).long_run.get();
    if (run.hold != Hold::asleep && seems_quiet && threads.is_asleep(id)) {
      run = {began, cpu_time, cpu_time, Hold::asleep};
    } else if (cpu_time - run.first_cpu_time >= std::max(busy_between_reviews, 2 * usual) ||
               (run.hold == Hold::suspected && now - began >= tuning::long_holdup)) {
      run.hold = Hold::computing;
    }
    return run.hold;
  }

  template <class Threads>
  Census take_census(Instant now, Threads& threads) noexcept {
    Census count;
    unsigned w = shared_.seats_built();
    if (w < topology_.seats()) count.first_inactive = static_cast<WorkerId>(w);
    while (w-- > 0) {
      const auto id = static_cast<WorkerId>(w);
      count.add(id, shared_.remote(id), is_in_reserve(id, true), examine(id, now, threads));
    }
    return count;
  }

  void set_inactive(WorkerId id, bool inactive) noexcept {
    if (shared_.remote(id).inactive.exchange(inactive) != inactive) shared_.remote(id).unpark();
  }

  Shared<H>& shared_;
  const Topology& topology_;
  Instant called_at_;
  std::vector<Run> runs_;
};

}  // namespace hearth::detail::core
