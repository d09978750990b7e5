// Every tuning constant of the scheduler, with what chose it. None is public: see hearth::Policy.
#pragma once

#include <array>
#include <chrono>
#include <cstddef>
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

// The cost of a move at each Distance, in quarters of one within the LLC. Across LLCs it is
// measured; the rest follow the simulator's assumptions.
inline constexpr std::array move_quarters{0, 0, 1, 4, 16, 24};

// --- Learning ---

// An average moves 1 in this many of the way to each sample. From SIS_CACHE.
inline constexpr int memory = 8;
// The same where samples are rare, or a change must show soon. Ping-pong.
inline constexpr int quick_memory = 4;

// Longer sleeps halve the short-sleep average instead of joining it. From SIS_CACHE.
inline constexpr Duration short_sleep = 500us;
// A run counts for at most this many times the average, plus the allowance. `warm`.
inline constexpr int outlier_factor = 4;
inline constexpr Duration outlier_allowance = 8us;
// A run shorter than 1 in this many of the average has not touched the fiber's state. `staged`.
inline constexpr int trivial_run = 8;
// After a number of warm runs a fiber may move again, to renew its move cost. Such moves stay under
// 1 in `probe_rarity`, both of its wakeups and of its run time, up to a limit. `warm`.
inline constexpr unsigned probe_rarity = 512;
inline constexpr unsigned rarest_probe = 16384;
// A move that costs less than 1 in this many of a run starts no chain, and is not worth a wait.
// `compute`.
inline constexpr int negligible_move = 8;

// --- Reading the clock ---

// Fibers with shorter runs are timed by sampling, since two clock reads would show. Ping-pong.
inline constexpr Duration brief_run = 1us;
// About how long a worker runs such fibers between clock reads, and the most runs that may be.
inline constexpr Duration untimed_span = 4us;
inline constexpr unsigned untimed_runs = 95;
// The calls that could give way between clock reads: at first, in a brief fiber, and at most.
// Mutex.
inline constexpr unsigned first_stride = 4;
inline constexpr unsigned longest_stride = 64;
// How often the monitor makes such a worker read the clock, whatever its counts say. It bounds how
// late a timer is, and costs a thread's wake. `yield`.
inline constexpr Duration monitor_period = 1ms;
// A worker skips reads only if that saves this many in a balance period, which pays for those
// wakes.
inline constexpr unsigned reads_worth_skipping = 1024;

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
// Shards that one search may try, within the LLC and outside it.
inline constexpr unsigned near_probes = 8;
inline constexpr unsigned far_probes = 4;
// Busy workers that a spinning one examines in one look.
inline constexpr unsigned victims_per_look = 8;
// How far into a queue such a look goes before it has found anything, and the most that it takes.
inline constexpr std::size_t look_depth = 16;
inline constexpr std::size_t largest_theft = 128;
// A reserved thief waits this many times a fiber's patience. `visitors`.
inline constexpr int reserved_thief_delay = 2;
// The longest that a thief leaves a due timer, behind which others may hide. Half a watch period.
inline constexpr Duration hidden_timer_delay = 100us;
// Idle workers that a waker may lose to other wakers before it queues its fiber.
inline constexpr unsigned claim_attempts = 4;
// A worker that has not attended to anything for this long is stuck. It exceeds `monitor_period`,
// by which that news may be stale.
inline constexpr Duration stuck_after = 2ms;

// --- Idling ---

// The longest spin: about two parks and wakes, so that a pair of workers that both fell asleep
// sees waits short enough to start spinning again.
inline constexpr Duration spin_cap = 50us;
// No worker spins for a fiber that has slept this long in its last few sleeps. `visitors`.
inline constexpr Duration too_long_to_spin = 2 * spin_cap;
inline constexpr unsigned sleeps_remembered = 3;
// The spin when nothing is expected soon.
inline constexpr Duration spin_floor = 2us;
// The most idle spells that repeated fruitless spins can switch spinning off for, as a power of 2.
inline constexpr unsigned spin_backoff_limit = 6;
// A timed park ends this much early, about the kernel's overshoot, and the worker spins the rest.
inline constexpr Duration timer_lead = 10us;
// How often a spinning worker looks at busy ones. Each look costs them a cache miss. `warm`.
inline constexpr Duration look_period = 1us;
// The workers of one shard that may look at once. `warm` and `compute`, simulated.
inline constexpr int searchers_per_shard = 2;
// How often one that was refused asks again.
inline constexpr Duration slow_look_period = 16us;
// How often one that finds nothing tries another shard, whose lines cost more. `hog`, simulated.
inline constexpr Duration far_look_period = 40us;
// How often one parked worker of a shard looks at the others while any is awake.
inline constexpr Duration watch_period = 200us;
// It keeps looking for this long after they have all parked, to spare the next one a wake.
inline constexpr Duration watch_linger = 1ms;

// --- Fairness and balance ---

// Policy::MinRun::fixed.
inline constexpr Duration fixed_min_run = 100us;
// Policy::MinRun::scaled, as proposed for Linux.
inline constexpr std::array<Duration, 3> scaled_min_runs{1ms, 3ms, 6ms};
// Once a queue's front has waited this long, fibers that timers and I/O woke go first in every
// other turn of this length. Mass cancellation.
inline constexpr Duration backlog_limit = 1ms;
inline constexpr Duration backlog_turn = 100us;
// Picks that may pass over a waiting fiber of normal and of background priority.
inline constexpr unsigned normal_passes = 4;
inline constexpr unsigned background_passes = 16;
// A worker's load is averaged over about this many periods.
inline constexpr int load_memory = 4;
inline constexpr Duration load_period = 1ms;
// A fiber moves to even two loads if they differ by this many halves of its own. `skew`.
inline constexpr int balance_margin_halves = 3;
// How often a busy worker compares its load with another's.
inline constexpr Duration balance_period = 4ms;
inline constexpr unsigned far_balance_every = 4;  // the rest are within its LLC

// --- I/O ---

// While other fibers are ready, requests wait this long, or for this many, to share a system call.
// `tcp-rr`.
inline constexpr Duration submit_delay = 20us;
inline constexpr unsigned submit_batch = 32;
// A batched send costs its fiber a wait, which only fibers with runs this short win back. `tcp-rr`.
inline constexpr Duration batching_run = 15us;
// Between runs at least this long, asking a few sockets costs less than an interrupt does. A
// receive that stays unanswered goes to the ring after all. `warm-tcp`.
inline constexpr Duration long_run = 10us;
inline constexpr unsigned held_receives = 4;
inline constexpr Duration hold_limit = 300us;
// Only a system call reveals epoll's events. This is how often a busy worker makes one, and how
// long another waits before making one for it. `tcp-rr`.
inline constexpr Duration busy_poll_period = 50us;
inline constexpr Duration takeover_period = 10us;

// --- Groups, from Linux's cache-aware scheduling ---

inline constexpr Duration group_half_life = 10ms;
inline constexpr Duration group_idle = 50ms;
inline constexpr Duration group_review_period = 2ms;
inline constexpr int group_challenge = 2;  // times the holder's run time
// How busy its LLC may be, in quarters.
inline constexpr int group_quarters = 3;
inline constexpr int group_quarters_with_smt = 2;

// --- Memory ---

// What has not been needed for this long goes back to the system.
inline constexpr Duration trim_period = 1s;

}  // namespace hearth::detail::tuning
