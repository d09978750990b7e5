// Every tuning constant of the scheduler, with what chose it. None is public: see hearth::Policy.
#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <hearth/detail/time.hpp>

namespace hearth::detail::tuning {

using namespace std::chrono_literals;

// --- What things cost, as measured on Zen 3 ---

inline constexpr Duration wake_spinning = 500ns;  // the waker's time plus the latency
inline constexpr Duration wake_parked = 10us;     // the same after a park of tens of microseconds
// Refilling one line of a private cache, at worst. It takes 11 ns from a core under the same LLC,
// but a hypervisor may hide that two cores are not, and a chain of misses then takes 70 ns a line.
// Few fibers fill their whole cache with such a chain.
inline constexpr Duration line_refill = 32ns;
inline constexpr unsigned assumed_l2 = 512 * 1024;  // bytes, where hwloc reports none
// A run takes longer by 1 part in this many beside a busy SMT sibling, or on a slow core. Not
// measured: two siblings are commonly reported to do 1.2 to 1.4 times the work of one.
inline constexpr int slowdown_share = 2;
// A move at each Distance, in quarters of one within the LLC. Only that across LLCs is measured.
inline constexpr std::array move_quarters{0, 0, 1, 4, 16, 24};

// --- Learning ---

inline constexpr int memory = 8;  // an average moves 1 in this many of the way. From SIS_CACHE
inline constexpr int quick_memory = 4;  // where samples are rare, or must show soon
inline constexpr int long_memory = 32;  // where they vary widely, as visits and cold starts do
inline constexpr Duration short_sleep = 500us;  // longer ones halve the average. From SIS_CACHE
// A run counts for at most this many times the average, plus the allowance. `tcp-rr`.
inline constexpr int outlier_factor = 4;
inline constexpr Duration outlier_allowance = 8us;
// A move that costs under 1 in this many of a run starts no chain, and is worth no wait. `compute`.
inline constexpr int negligible_move = 8;

// --- Warm fibers first, chosen by `serve crowd` ---

// A core takes about this long to replace what its cache holds, so a shorter wait leaves a fiber
// warm. With less, short queues would be reordered for nothing.
inline constexpr Duration cold_after = 200us;
// A cold start earns at most this much of its length. The rest is for the polls of the extra runs.
inline constexpr int allowance_quarters = 3;

// --- Kinds and homes, chosen by `per-request`, `shards` and `fan-out` ---

// A fiber goes by its kind's move cost for this many runs, and teaches its kind if it ends in them.
inline constexpr std::uint8_t youth = 32;
// A kind's move costs at most so many of its usual lives, since stolen tasks may be larger ones.
inline constexpr int dearest_move = 8;
// A worker tells a kind of one life in this long for each worker that there is, and looks at what
// the others have told it at least this often.
inline constexpr Duration kind_sample_spacing = 8us;
inline constexpr Duration kind_refresh = 1ms;
// A worker times one visit in this much time spent on them, or in so many.
inline constexpr Duration visit_sample_spacing = 16us;
inline constexpr int longest_visit_stride = 64;
// Sending a fiber to a home costs as much as fetching so many lines: a new one, and one with a
// stack.
inline constexpr int spawn_hop_lines = 16;
inline constexpr int visit_hop_lines = 32;
inline constexpr Duration line_probe_period = 500us;
// A home tries its other way after so many visits at first. It gives one up when that has lost the
// time of so many visits, and spends 1 part in so many on such losses.
inline constexpr unsigned first_trial = 16;
inline constexpr int trial_visits = 32;
inline constexpr int trial_rarity = 128;
// A visit that no thief can help waits for so many of its home's usual queues.
inline constexpr int queues_outwaited = 4;
inline constexpr Duration home_period = 8ms;  // between looks at whether a home should move

// --- Reading the clock ---

// Fibers with shorter runs are timed by sampling, since two clock reads would show.
inline constexpr Duration brief_run = 1us;
// About how long a worker runs such fibers between clock reads, and the most runs that may be.
inline constexpr Duration untimed_span = 4us;
inline constexpr unsigned untimed_runs = 95;
// The calls that could give way between reads: at first in a brief fiber, and at most. Mutex.
inline constexpr unsigned first_stride = 4;
inline constexpr unsigned longest_stride = 64;
// How often the monitor cuts those counts short, at the price of a thread's wake, and the reads
// that a worker must save in a balance period to repay that.
inline constexpr Duration monitor_period = 1ms;
inline constexpr unsigned reads_worth_skipping = 1024;

// --- Placement and stealing ---

// A move is counted this many times over: the fiber loses the time, and so does the worker that it
// lands on, whose own fiber may be about to wake. Counted once, one cold run outlasts the patience
// of the fiber behind it, and each move causes another. `warm`.
inline constexpr int move_weight = 2;
// A waker that usually blocks within this long of a wakeup is "about to block". A few
// handoffs fit in it, and hardly any other work.
inline constexpr Duration about_to_block = 2us;
// How long a chain of handoffs may keep the queue waiting: half a minimum run.
inline constexpr Duration handoff_budget = 50us;
// The least patience of a fiber that is next to run. It must exceed `untimed_span`, by which its
// due time may be stale.
inline constexpr Duration handoff_patience = 8us;
inline constexpr Duration wake_grace = 50us;  // more patience for an idle worker: its slowest wake
inline constexpr int reserved_thief_delay = 2;         // times a fiber's patience. `visitors`
inline constexpr Duration hidden_timer_delay = 100us;  // a thief leaves a due timer no longer
inline constexpr Duration stuck_after = 2ms;  // over `monitor_period`, by which news may be stale

// How long a free lock is kept for a woken waiter, while others that could run wait behind it. Over
// `stuck_after`, so that a takeover comes first and keeps their order.
inline constexpr Duration lock_offer_patience = 5ms;
// The watchdog rings one to two times this into a run, and a spare is called if the run goes on for
// as long again. Less would call spares for ordinary runs, and has the watchdog put off more often.
// More shows in the p99 of `uneven`.
inline constexpr Duration spare_after = 400us;

// That holds for this many times as long as a worker was last held. At other times the watchdog has
// the longer period, at which it costs under a thousandth of a CPU.
inline constexpr int holdup_rarity = 200;
inline constexpr Duration longest_remembered_holdup = 50ms;
inline constexpr Duration calm_watchdog_period = 5ms;

// A computation gets a spare if it is twice as long as all but 1 in this many runs. With fewer,
// overload by equal requests and their refusals calls spares. With more, `uneven` gets none.
inline constexpr int long_run_rarity = 32;

// For each worker, so many spares may be computing before more are called only at this period.
// Fewer would leave short requests behind long ones, and more only share out the same CPUs.
inline constexpr unsigned computing_spares = 8;
inline constexpr Duration slow_spare_period = 100ms;

// Workers that have all been stuck for this long may be waiting for a fiber that waits for them.
inline constexpr Duration deadlocked_after = 1s;

// Bounds on one decision's work.
inline constexpr unsigned far_probes = 4;  // shards searched within the LLC, and again outside it
inline constexpr unsigned claim_attempts = 4;  // idle workers lost to other wakers
inline constexpr unsigned victims_per_look = 8;
inline constexpr std::size_t look_depth = 16;  // into a queue, until something is found
inline constexpr std::size_t largest_theft = 128;

// --- Idling ---

// The longest spin: about two parks and wakes, so that a pair of workers that both fell asleep
// sees waits short enough to start spinning again.
inline constexpr Duration spin_cap = 50us;
inline constexpr Duration spin_floor = 2us;  // when nothing is expected soon
// Traffic is worth a spin to a worker that is busy for this many times as long as it is idle.
inline constexpr int busy_for_traffic = 4;
// A worker shares its CPU if, in this much time awake, it goes without for 1 part in so many. It
// then does not spin for a while. `serve`, with shared CPUs.
inline constexpr Duration rivalry_period = 2ms;
inline constexpr int rival_share = 8;
inline constexpr Duration rivalry_memory = 20ms;
// One loss counts for at most this, so that it takes two to show that a worker is crowded out.
inline constexpr Duration longest_loss = 16ms;
inline constexpr Duration shared_theft_delay = 1ms;
// No worker spins for a fiber that has slept long in its last so many sleeps. At a light load that
// saves a third of the CPU time.
inline constexpr std::uint8_t sleeps_remembered = 3;
// Each look at a busy worker costs it a cache miss. `warm`, `compute` and `hog`, simulated.
inline constexpr int searchers_per_shard = 2;
inline constexpr Duration look_period = 1us;
inline constexpr Duration slow_look_period = 16us;  // between requests to be a searcher
inline constexpr Duration far_look_period = 40us;   // between looks at another shard
// Far searches skip a shard that has had no idle worker for this long.
inline constexpr Duration unlist_after = 100us;
// How often busy workers are swept, and how long a far watcher goes on once all have parked.
inline constexpr Duration watch_period = 200us;
inline constexpr Duration watch_linger = 1ms;

// --- Fairness, balance and memory ---

inline constexpr Duration fixed_min_run = 100us;                          // `mixed`
inline constexpr std::array<Duration, 3> scaled_min_runs{1ms, 3ms, 6ms};  // as proposed for Linux
// An accept loop beside 300 busy connections has a p99 eight times as long without it.
inline constexpr Duration longest_draining_run = 10ms;
// Once a queue's front has waited this long, fibers that serve events go first in every other turn.
inline constexpr Duration backlog_limit = 1ms;
inline constexpr Duration backlog_turn = 100us;
// Picks that may pass over a waiting fiber of normal and of background priority.
inline constexpr unsigned normal_passes = 4;
inline constexpr unsigned background_passes = 16;
inline constexpr Duration load_period = 1ms;
inline constexpr int load_memory = 4;  // periods over which a worker's load is averaged
// A fiber moves to even two loads if they differ by this many halves of its own. `skew`.
inline constexpr int balance_margin_halves = 3;
inline constexpr Duration balance_period = 4ms;
inline constexpr unsigned far_balance_every = 4;  // the other partners are within the LLC
// Runs up to this long are packed on one worker while its load stays under this many 1/1024ths.
// It is evened out again from the next. `serve`, at a tenth of full load.
inline constexpr Duration packed_run = 50us;
inline constexpr int packed_load = 340;
inline constexpr int unpacked_load = 512;
inline constexpr Duration trim_period = 1s;  // memory unneeded for this long goes back

// --- I/O, chosen by `serve` and `tcp-rr` ---

// How long a run may keep a worker from its I/O before another serves that.
inline constexpr Duration io_patience = 4us;
inline constexpr unsigned poll_batch = 64;  // the most descriptors that one poll takes
// Behind so many fibers, a batch of sends is worth more than a handoff to the other end.
inline constexpr std::size_t swamped_queue = 8;
// A batch of sends gathers for between these, and is worth starting if so many runs fit. MariaDB.
inline constexpr Duration shortest_send_window = 50us;
inline constexpr Duration longest_send_window = 500us;
inline constexpr int least_batch = 3;
inline constexpr std::uint8_t lone_sends = 64;  // after a batch that did not pay
// A connection asks where its packets arrive at 1 wait in this many: on a shared CPU, and otherwise
// if there are several LLCs.
inline constexpr unsigned follow_period = 4;
inline constexpr unsigned far_follow_period = 64;
// What a message costs more when its ends are on two workers, and the most messages that a move to
// the other end may take to repay. `tcp-rr`.
inline constexpr Duration crossing = 2500ns;
inline constexpr std::uint8_t pair_horizon = 32;
// Only a system call reveals epoll's events. A busy worker makes one this often, or another does.
inline constexpr Duration busy_poll_period = 50us;
inline constexpr Duration takeover_period = 10us;

// --- Admission, chosen on the shapes in tests/support/overload.hpp ---

// Each priority's share of the limit and of the allowed wait, from high to background. The load
// then settles where only the lowest is refused.
inline constexpr std::array leeway{1.25, 1.0, 0.75};
// A request with no deadline has this budget, so overload begins at half of it. A shorter one would
// refuse bursts that nobody minds. Under overload, such requests are meant to end in `default_aim`.
inline constexpr Duration default_budget = 1s;
inline constexpr Duration default_aim = 50ms;
// The time inside counts extra against a budget, since it may hold more turns of the run queue.
inline constexpr double inside_weight = 1.5;
// Shares of a budget: a wait that is always allowed, and a latency that is no sign of a queue.
inline constexpr double harmless_wait = 0.125;
inline constexpr double calm_share = 0.25;
// A leap in arrivals may go on for a third of their budget, or for this long with no deadline.
inline constexpr Duration untold_grace = 2 * default_aim;
// Ratios that chance seldom gives: of two counts, of two times or rates, and of two costs.
inline constexpr double clear_growth = 1.25;
inline constexpr double clear_rise = 1.5;
inline constexpr double cost_noise = 1.1;
inline constexpr double slowest_ordinary = 4;  // times the usual time inside
inline constexpr double few_share = 0.125;     // of requests. So few may be strays
// A round follows this many requests, or a few times a small limit, admitted over at least this
// time. Fewer would be noise.
inline constexpr double round_requests = 32;
inline constexpr Duration short_round = 20ms;
// After this time it makes do with a few, or a service with few requests would react too slowly.
inline constexpr Duration long_round = 250ms;
inline constexpr double few_requests = 8;
// The least that a round leaves of the limit, as a rule and when far from the aim. Only a cut to
// `telling_cut` or less shows whether there is a queue.
inline constexpr double usual_cut = 0.5;
inline constexpr double deep_cut = 0.25;
inline constexpr double telling_cut = 0.75;
// A finding that there is none holds for at least both of these, since each trial refuses a few.
inline constexpr Duration between_trials = 2s;
inline constexpr int rounds_between_trials = 4;
// Meanwhile the limit grows by doubling steps, and requests may take so many times their own time:
// a little more with a deadline, and enough to cover their spread with none.
inline constexpr double first_step = 0.05;
inline constexpr std::array own_stretch{1.2, 2.0};
// The limit goes when nothing has been refused for this long, so it outlasts a lull in a surge.
inline constexpr Duration overload_linger = 1s;
// A round waits no longer for its requests, and a longer silence clears all that is known.
inline constexpr Duration longest_silence = 2s;

// --- Loops and tests ---

// A parallel_for's balance is no finer than one range.
inline constexpr unsigned ranges_per_worker = 16;
// Under virtual time, any of this many runnable fibers may go first.
inline constexpr std::size_t shuffle_reach = 32;

// --- Groups, from Linux's cache-aware scheduling ---

inline constexpr Duration group_half_life = 10ms;
inline constexpr Duration group_idle = 50ms;
inline constexpr Duration group_review_period = 2ms;
inline constexpr int group_challenge = 2;  // times the holder's run time
inline constexpr int group_quarters = 3;   // how busy its LLC may be
inline constexpr int group_quarters_with_smt = 2;

}  // namespace hearth::detail::tuning
