// Every tuning constant of the scheduler, with what chose it. None is public: see hearth::Policy.
// The rules may halve or double these, and bring no other number of their own.
#pragma once

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <hearth/detail/time.hpp>

namespace hearth::detail::tuning {

using namespace std::chrono_literals;

// --- What things cost, as measured on Zen 3 ---

inline constexpr Duration wake_spinning = 500ns;  // the waker's time plus the latency
inline constexpr Duration wake_parked = 10us;     // the same after a park of tens of microseconds
// The same after a long park. A worker spins for no longer, and a fiber waits this long for one
// that it has been sent to.
inline constexpr Duration slowest_wake = 50us;
inline constexpr Duration hop = 1us;  // to move a fiber that has nothing cached but its stack
// The most that a move can cost: a cache of 1 MiB, refilled by a chain of misses.
inline constexpr Duration longest_refill = 500us;
// A move at each Distance, in quarters of one within the LLC. Only that across LLCs is measured.
inline constexpr std::array move_quarters{0, 0, 1, 4, 16, 24};
// A run takes longer by 1 part in this many beside a busy SMT sibling, or on a slow core. Not
// measured: two siblings are commonly reported to do 1.2 to 1.4 times the work of one.
inline constexpr int slowdown_share = 2;
// What a request costs more when its packets arrive on another CPU. `tcp-rr`.
inline constexpr Duration crossing = 2500ns;

// --- Learning ---

inline constexpr int memory = 8;  // an average moves 1 in this many of the way. From SIS_CACHE
// For how many events a finding holds, or samples are gathered where they vary widely.
inline constexpr int long_memory = 32;
inline constexpr Duration short_sleep = 500us;  // longer ones halve the average. From SIS_CACHE
// Ordinary work ends within this many times its usual time. A sample counts for no more, plus a
// wake, since the kernel or the hypervisor may have had the CPU. Admission also changes its limit
// by at most this factor, and ends a round early only after this many times its fewest requests.
inline constexpr int outlier_factor = 4;
// A ratio of two times, rates or loads that chance seldom gives. `skew`.
inline constexpr double clear_ratio = 1.5;
// A move costs at most this many times the work when it is warm. `fan-out`.
inline constexpr int dearest_move = 16;
// A worker has a visit timed once in this much visiting, at the price of two cache misses.
inline constexpr Duration visit_sample_spacing = 16us;

// --- Time ---

// The grain of what changes slowly. Loads and groups are measured at each tick, a busy worker reads
// the clock at least this often, and a queue whose front has waited so long is a backlog.
inline constexpr Duration tick = 1ms;
inline constexpr Duration stuck_after = 2 * tick;  // since news of a worker may be a tick old
// Fibers with shorter runs are timed by sampling, since two clock reads would show.
inline constexpr Duration brief_run = 1us;
// About how long a worker runs such fibers between reads, and the most runs or calls that may be.
inline constexpr Duration untimed_span = 4us;
inline constexpr unsigned longest_stride = 95;
// A brief fiber's calls that could give way before the first read. Most block sooner. Mutex.
inline constexpr unsigned first_stride = 4;

// --- Placement and stealing ---

// A move is counted this many times over: the fiber loses the time, and so does the worker that it
// lands on, whose own fiber may be about to wake. Counted once, one cold run outlasts the patience
// of the fiber behind it, and each move causes another. `warm`.
inline constexpr int move_weight = 2;
// A visit waits for this many times its home's move cost, since the data that a thief takes has to
// come back. `shards`.
inline constexpr int visit_weight = 8;
// A waker that usually blocks within this long of a wakeup is "about to block". A few handoffs fit
// in it, and hardly any other work.
inline constexpr Duration about_to_block = 2us;
// How long a busy worker's next fiber and its I/O are left to it. It must exceed `untimed_span`, by
// which their times may be stale.
inline constexpr Duration least_patience = 8us;
inline constexpr Duration balance_period = 4ms;  // Linux's, for a shared cache
// In 1/1024ths, a load too light to be worth spreading. `serve`, at a tenth of full load.
inline constexpr int light_load = 512;
// Bounds on one decision's work: the places that it tries, the workers or queued fibers that it
// looks at, and the fibers or descriptors that it takes.
inline constexpr unsigned probes = 4;
inline constexpr unsigned look_size = 8;
inline constexpr unsigned batch = 64;

// --- Idling ---

// Traffic is worth a spin to a worker that is busy for this many times as long as it is idle.
inline constexpr int busy_for_traffic = 4;
// No worker spins for a fiber that has slept long in its last so many sleeps. At a light load that
// saves a third of the CPU time.
inline constexpr std::uint8_t sleeps_remembered = 3;
// A worker shares its CPU if, in this much time awake, it goes without for 1 part in so many, and
// does so again within this time. `serve`, with shared CPUs.
inline constexpr Duration contention_period = 2ms;
inline constexpr int contention_share = 8;
inline constexpr Duration contention_memory = 20ms;
// Each look at a busy worker costs it a cache miss. `warm`, `compute` and `hog`, simulated.
inline constexpr int searchers_per_shard = 2;
inline constexpr Duration look_period = 1us;
inline constexpr Duration slow_look_period = 32us;  // at another shard, or for leave to search
inline constexpr Duration watch_period = 200us;     // between sweeps, each of which costs a wake

// --- Spare threads ---

// The watchdog rings one to two times this into a run, and a spare is called if the run goes on for
// as long again. Less would call spares for ordinary runs, and more shows in the p99 of `uneven`.
inline constexpr Duration spare_after = 400us;
// That holds for this many times as long as a worker was last held. Otherwise it is a balance
// period, at which the watchdog costs about a thousandth of a CPU.
inline constexpr int holdup_rarity = 200;
// For each worker, so many spares may be computing. Fewer would leave short requests behind long
// ones, and more only share out the same CPUs.
inline constexpr unsigned computing_spares = 8;
inline constexpr Duration long_holdup = 100ms;  // which gets a spare, whatever its cause
// Workers that have all been stuck for this long may be waiting for a fiber that waits for them. So
// may a runtime that has been ending for this long.
inline constexpr Duration deadlocked_after = 1s;

// --- Sharing a worker ---

inline constexpr Duration time_slice = 100us;  // the fixed minimum run. `mixed`
// The scaled one, for up to so many runnable fibers, as proposed for Linux.
struct MinRun {
  std::size_t runnable;
  Duration length;
};
inline constexpr std::array<MinRun, 3> scaled_min_runs{{{3, 1ms}, {6, 3ms}, {SIZE_MAX, 6ms}}};
// An accept loop beside 300 busy connections has a p99 eight times as long without it.
inline constexpr Duration longest_draining_run = 10ms;
// Each priority gets about this many times the turns of the next below, so that none starves.
inline constexpr unsigned priority_ratio = 4;
// A core takes about this long to replace what its cache holds, so a shorter wait leaves a fiber
// warm. With less, short queues would be reordered for nothing. `crowd`.
inline constexpr Duration cold_after = 200us;
// The order of arrival brings states back into the last-level cache within this many rounds of the
// queue, if it ever does. Each such round forgoes the gain of letting warm fibers go first.
// `crowd`.
inline constexpr int baseline_rounds = 3;
// How long a free lock is kept for a woken waiter, while others that could run wait behind it. Over
// `stuck_after`, so that a takeover comes first and keeps their order.
inline constexpr Duration lock_offer_timeout = 5ms;

// --- I/O, chosen by `serve` ---

// Only a system call reveals epoll's events, or sends a batch. A busy worker makes one this often.
inline constexpr Duration poll_period = 50us;
// A batch of sends gathers for at most this, and is worth starting if so many runs fit. MariaDB.
inline constexpr Duration longest_send_window = 500us;
inline constexpr int least_batch = 3;
// Beside a shared CPU, a connection asks where its packets arrive at 1 wait in this many.
inline constexpr unsigned follow_period = 4;

// --- Groups, from Linux's cache-aware scheduling ---

inline constexpr Duration group_half_life = 10ms;
inline constexpr Duration group_idle = 50ms;
inline constexpr int group_challenge = 2;  // times the holder's run time
inline constexpr int group_quarters = 3;   // how busy its LLC may be. With SMT it is one fewer

// --- Loops and memory ---

inline constexpr unsigned ranges_per_worker = 16;  // a parallel_for's balance is no finer than one
inline constexpr Duration trim_period = 1s;        // memory unneeded for this long goes back

// --- Admission, chosen on the shapes in tests/support/overload.hpp ---

namespace admission {

// A request with no deadline has this budget, so overload begins at half of it. A shorter one would
// refuse bursts that nobody minds.
inline constexpr Duration default_budget = 1s;
// Under overload, such a request is meant to end in this time, which most clients will wait for.
inline constexpr Duration default_aim = 50ms;
// An average, or a round that has run out of time, needs this many requests, and one part in this
// many is too little to matter. Fewer would be noise, and more would be slow to react.
inline constexpr double few = 8;
// Counts that differ by less than this share may differ by chance. Priorities are this far apart,
// so that the load settles where only the lowest is refused.
inline constexpr double margin = 0.25;
// A limit that is to refuse nothing leaves room for this many deviations of the number in flight.
inline constexpr double deviations = 3;
// With a queue, latency falls in proportion to the number in flight. This share of that fall shows
// one, since some of the time is always the requests' own.
inline constexpr double telling_share = 1.0 / 3;
// How long to wait for requests that may never end. A longer wait would delay the news of a stall.
// This and the next waits are lengthened to the time in which ordinary requests end.
inline constexpr Duration straggler_wait = 250ms;
// How long a refusal or a rate of arrivals is remembered. It outlasts a lull in a surge.
inline constexpr Duration linger = 1s;
// How long what is known holds with no news. Less would repeat trials, which each refuse a few.
inline constexpr Duration shelf_life = 2s;

}  // namespace admission
}  // namespace hearth::detail::tuning
