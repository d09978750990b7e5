// The state of a model of Linux 6.6's scheduler, which shares no code with hearth's. It exists to
// repeat one published experiment, that of the SIS_CACHE patch, and holds what that exercises.
#pragma once

#include <deque>
#include <vector>

#include "sim/memory.hpp"

namespace bench::sim::kernel {

// "Source" is Linux 6.6 or the patch. None of these was chosen to reproduce the published result.
inline constexpr Duration half_life = 32ms;       // source: of a task's load and utilisation
inline constexpr Duration short_sleep = 500us;    // source: sysctl_sched_migration_cost
inline constexpr int average_weight = 8;          // source: a sample moves an average an eighth
inline constexpr double core_imbalance = 1.10;    // source: imbalance_pct between SMT siblings
inline constexpr double llc_imbalance = 1.17;     // source: imbalance_pct in an LLC
inline constexpr Duration balance_per_cpu = 1ms;  // source: a domain's shortest interval
inline constexpr int busy_factor = 16;            // source: a busy CPU's interval is this much more
inline constexpr unsigned cache_nice_tries = 1;   // source: failures that still spare a hot task
inline constexpr Duration tick = 1ms;             // assumed: HZ is 1000
inline constexpr Duration balance_setup = 500ns;  // assumed: for a domain, besides a line a CPU

// The defaults are the kernel without the patch. The others are there to be ablated.
struct Features {
  bool reserve = false;      // SIS_CACHE
  bool strict = true;        // a scan that reaches its limit takes no reserved CPU that it saw
  bool pull = true;          // wake_affine() may aim at the waker's CPU
  bool sync = true;          // WF_SYNC: the waker says that it is about to sleep
  bool scan_limit = true;    // SIS_UTIL
  bool idle_balance = true;  // a CPU looks for work as it runs out
  bool tick_balance = true;  // an idle CPU looks for work now and then
};

struct RunQueue;

struct Task {
  RunQueue* cpu = nullptr;     // where it is, or last ran
  RunQueue* recent = nullptr;  // recent_used_cpu
  Instant slept_at;
  Instant queued_at;
  Duration sleep_average{};
  Duration running{};   // since the last tick
  Duration runnable{};  // the same, with the time queued
  double util = 0;      // the decaying shares of those two
  double load = 0;
};

struct Llc {
  std::vector<RunQueue*> cpus;  // as Linux numbers them: each core's first thread, then the rest
  std::size_t scan_limit = 0;   // nr_idle_scan
  bool has_idle_core = false;   // a hint: set as a core idles, and cleared by a scan that fails
};

struct RunQueue {
  [[nodiscard]] std::size_t tasks() const noexcept {
    return waiting.size() + (current != nullptr ? 1 : 0);
  }

  [[nodiscard]] bool is_core_idle() const noexcept;

  bool is_idle = true;  // not while it balances, nor once a wakeup is on its way
  Instant reserved_until;
  WorkerId id{};
  Llc* llc = nullptr;
  std::size_t rank = 0;         // in `llc->cpus`
  std::vector<RunQueue*> core;  // with itself
  Task* current = nullptr;
  std::deque<Task*> waiting;
  double util = 0;  // these two sum its tasks', asleep or not
  double load = 0;
  Instant idle_since;
  Duration idle_average{};
  Instant core_balanced_at;
  Instant llc_balanced_at;
  unsigned balance_failures = 0;
};

// Its parts point to one another.
struct System {
  explicit System(const Topology& topology);
  System(const System&) = delete;
  System& operator=(const System&) = delete;

  std::vector<Llc> llcs;
  std::vector<RunQueue> cpus;
};

inline void add_sample(Duration& average, Duration sample) noexcept {
  average += (sample - average) / average_weight;
}

// Takes the task's load and utilisation along.
void migrate(Task& task, RunQueue& to) noexcept;

// Folds one tick into the task's averages, and its CPU's.
void age(Task& task) noexcept;

// Where the kernel puts a task that another in its LLC wakes: select_task_rq_fair().
//
// wake_wide() is left out, since it is never true of tasks that each wake only the other.

struct Choice {
  RunQueue* cpu = nullptr;
  unsigned scanned = 0;  // CPUs that the scan of the LLC looked at
};

Choice choose_cpu(Task& wakee, const Task& waker, const Features& features, Instant now) noexcept;

// The kernel's load balancer, cut down: an idle CPU takes a waiting task from the longest queue of
// its core or its LLC. Every task has run too recently to count as cold, so it leaves its core only
// after repeated failures. Nothing crosses LLCs, and a busy CPU takes nothing.

// newidle_balance(), which skips a domain that costs more than the CPU usually idles. Returns the
// time that it takes.
Duration balance_newly_idle(RunQueue& cpu, const Costs& costs);

// The periodic balance, which also renews the LLC's scan limit.
void balance_at_tick(RunQueue& cpu, const Features& features, Instant now);

// SIS_UTIL: falls with the square of the LLC's utilisation, to nothing at 85%.
std::size_t scan_limit_for(const Llc& llc) noexcept;

}  // namespace bench::sim::kernel
