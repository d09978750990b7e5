// Every tuning constant of the scheduler, with what chose it. None is public: see hearth::Policy.
#pragma once

#include <chrono>
#include <hearth/detail/time.hpp>

namespace hearth::detail::tuning {

using namespace std::chrono_literals;

// --- What things cost, as measured on Zen 3 ---

// Handing a fiber to a spinning worker: the waker's time plus the latency.
inline constexpr Duration wake_spinning = 500ns;
// The same for a worker that has been parked for tens of microseconds.
inline constexpr Duration wake_parked = 10us;
// Refilling one line of a private cache, at worst. It takes 11 ns from a core under the same LLC,
// but a hypervisor may hide that two cores are not, and a chain of misses then takes 70 ns a line.
// Few fibers fill their whole cache with such a chain.
inline constexpr Duration line_refill = 32ns;
// The private cache assumed where hwloc reports none, in bytes.
inline constexpr unsigned assumed_l2 = 512 * 1024;
// A run takes this many eighths longer beside a busy SMT sibling, or on a slow core. Not measured:
// two siblings are commonly reported to do 1.2 to 1.4 times the work of one.
inline constexpr int smt_slowdown_eighths = 4;
inline constexpr int slow_core_eighths = 4;

// --- Learning ---

// Longer sleeps halve the short-sleep average instead of joining it. From SIS_CACHE.
inline constexpr Duration short_sleep = 500us;
// A run counts for at most four times the average plus this, since the kernel or the hypervisor may
// have had the CPU. `warm`.
inline constexpr Duration outlier_allowance = 8us;
// After a number of warm runs a fiber may move again, to renew its move cost. The number is small
// until it has `settled_samples`. From then on it keeps such moves under 1 in `probe_rarity`, both
// of its wakeups and of its run time. `warm`.
inline constexpr unsigned early_probe_runs = 32;
inline constexpr unsigned settled_samples = 3;
inline constexpr unsigned probe_rarity = 512;
// A move that costs less than 1 in this many of a run starts no chain, and is not worth a wait.
// `compute`.
inline constexpr int negligible_move = 8;
// Moves in a row after which a fiber no longer knows how fast it runs warm. `erratic`.
inline constexpr unsigned stale_warm_moves = 16;
// Fibers with shorter runs are timed by sampling, since two clock reads would show. Ping-pong.
inline constexpr Duration brief_run = 1us;
// About how long a worker runs such fibers between clock reads, and the most runs that may be.
inline constexpr Duration untimed_span = 4us;
inline constexpr unsigned untimed_runs = 95;

// --- Placement and stealing ---

// A move is counted this many times over: the fiber loses the time, and so does the worker that it
// lands on, whose own fiber may be about to wake. Counted once, one cold run outlasts the patience
// of the fiber behind it, and each move causes another. `warm`.
inline constexpr int move_weight = 2;
// A waker that usually blocks within this long of a wakeup is "about to block". Ping-pong.
inline constexpr Duration about_to_block = 2us;
// How long a chain of handoffs may keep the queue waiting. Ping-pong with 64 pairs.
inline constexpr Duration handoff_budget = 50us;
// The least patience of a fiber that is next to run. It must exceed `untimed_span`, by which its
// due time may be stale. Ping-pong.
inline constexpr Duration handoff_patience = 8us;
// How long a busy worker may leave finished I/O before another serves it. `tcp-rr`.
inline constexpr Duration io_patience = 4us;
// And how long it may leave requests unsubmitted. The kernel completes a request on the thread that
// submitted it, so a helper pays for each again and again. `tcp-rr`.
inline constexpr Duration submit_patience = 30us;
// The patience of a lone new fiber, whose spawner often joins it at once. Spawn and join.
inline constexpr Duration lone_spawn_patience = 5us;
// Extra patience for a fiber sent to an idle worker, which needs this long at worst to wake.
inline constexpr Duration wake_grace = 50us;
// Shards outside the LLC that one search may try.
inline constexpr unsigned far_probes = 4;
// Busy workers that a spinning one examines in one look.
inline constexpr unsigned victims_per_look = 8;

// --- Idling ---

// The longest spin: about two parks and wakes, so that a pair of workers that both fell asleep
// sees waits short enough to start spinning again.
inline constexpr Duration spin_cap = 50us;
// The spin when nothing is expected soon.
inline constexpr Duration spin_floor = 2us;
// The most idle spells that repeated fruitless spins can switch spinning off for, as a power of 2.
inline constexpr unsigned spin_backoff_limit = 6;
// A timed park ends this much early, about the kernel's overshoot, and the worker spins the rest.
inline constexpr Duration timer_lead = 10us;
// How often a spinning worker looks at busy ones. Each look costs them a cache miss. `warm`.
inline constexpr Duration look_period = 1us;
// How often one parked worker looks at all the others while any is awake.
inline constexpr Duration watch_period = 200us;
// It keeps looking for this long after they have all parked, to spare the next one a wake.
inline constexpr Duration watch_linger = 1ms;

// --- Fairness and balance ---

// Policy::MinRun::fixed.
inline constexpr Duration fixed_min_run = 100us;
// Picks that may pass over a waiting fiber of normal and of background priority.
inline constexpr unsigned normal_passes = 4;
inline constexpr unsigned background_passes = 16;
// A worker's load is averaged over about four of these.
inline constexpr Duration load_period = 1ms;
// How often a busy worker compares its load with another's.
inline constexpr Duration balance_period = 4ms;

// --- Groups, from Linux's cache-aware scheduling ---

inline constexpr Duration group_half_life = 10ms;
inline constexpr Duration group_idle = 50ms;
inline constexpr Duration group_review_period = 2ms;

}  // namespace hearth::detail::tuning
