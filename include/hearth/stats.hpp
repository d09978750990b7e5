/// @file
/// What the scheduler has done.
#pragma once

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <tuple>

namespace hearth {

/// Counts since the runtime started. Subtract two snapshots to measure an interval. A snapshot of a
/// busy runtime is not atomic, so its totals may disagree by the few events under way.
struct Stats {
  /// Where woken fibers were sent, by the choice that cost least. The fields add up to
  /// Stats::wakeups.
  struct Decisions {
    std::uint64_t handoff = 0;        ///< next on the waker's worker
    std::uint64_t last_worker = 0;    ///< its idle last worker
    std::uint64_t better_core = 0;    ///< a wholly idle or faster core instead
    std::uint64_t sibling = 0;        ///< an idle SMT sibling
    std::uint64_t waited = 0;         ///< waits for its busy last worker
    std::uint64_t searched = 0;       ///< an idle worker found by the search
    std::uint64_t took_reserved = 0;  ///< a worker reserved for another fiber
    std::uint64_t queued = 0;         ///< no worker was free
    std::uint64_t pinned = 0;         ///< it may not move
    std::uint64_t group = 0;          ///< into its group's preferred cache
  };

  /// How far from its last worker a woken fiber ran. The fields add up to Stats::moved.
  struct Moves {
    std::uint64_t sibling = 0;   ///< on another thread of the same core
    std::uint64_t same_llc = 0;  ///< on another core under the same last-level cache
    std::uint64_t farther = 0;   ///< under another last-level cache
  };

  /// Each reservation is made, and later counted under whichever of the others happens first.
  struct Reservations {
    std::uint64_t made = 0;        ///< a fiber left its worker idle, and was expected back
    std::uint64_t honoured = 0;    ///< the owner returned within the window
    std::uint64_t expired = 0;     ///< the window ended
    std::uint64_t overridden = 0;  ///< another fiber ran there within the window
  };

  /// What workers took from one another.
  struct Steals {
    std::uint64_t impatient = 0;  ///< fibers whose patience had run out
    std::uint64_t imbalance = 0;  ///< fibers taken by an idle worker to even out load
    std::uint64_t balance = 0;    ///< fibers taken by a busy worker to even out load
    std::uint64_t handoffs = 0;   ///< fibers whose waker kept running after a handoff
    std::uint64_t timers = 0;     ///< times that a busy worker's due timers were fired for it
    std::uint64_t io = 0;         ///< times that a busy worker's I/O was served for it
  };

  /// A histogram of the time from a fiber's becoming runnable to its running. Fibers that run for
  /// under a microsecond at a time are sampled, so the counts may add up to less than the wakeups.
  struct Delays {
    /// The most that a delay in `bucket` can be: 250 ns, and twice as much for each after it. The
    /// last has no bound.
    static constexpr std::chrono::nanoseconds bound(std::size_t bucket) noexcept {
      return bucket + 1 < std::tuple_size_v<decltype(counts)>
                 ? std::chrono::nanoseconds{250LL << bucket}
                 : std::chrono::nanoseconds::max();
    }

    std::array<std::uint64_t, 24> counts{};  ///< the delays in each bucket
    std::chrono::duration<double> total{};   ///< their sum, which nanoseconds could not hold
  };

  std::uint64_t spawned = 0;   ///< fibers created
  std::uint64_t finished = 0;  ///< fibers ended
  std::uint64_t wakeups = 0;   ///< times that a blocked fiber became runnable
  std::uint64_t moved = 0;     ///< wakeups after which the fiber ran on another worker than before
  std::uint64_t gave_way = 0;  ///< times that a fiber gave way after its minimum run
  std::uint64_t spins = 0;     ///< idle spells that ended while the worker was still spinning
  std::uint64_t parks = 0;     ///< times that a worker went to sleep in the kernel
  Decisions decisions;         ///< counted on the worker that decided
  Moves moves;                 ///< counted on the worker moved to
  Reservations reservations;   ///< counted on the worker reserved
  Steals steals;               ///< counted on the worker that took
  Delays wakeup_delays;        ///< counted on the worker that ran the fiber
  std::uint64_t spares_called = 0;  ///< times that a spare thread stood in for a stuck worker
  std::uint64_t packed = 0;         ///< of Decisions::searched, those that gathered a light load
  std::uint64_t followed = 0;       ///< moves to where a connection's packets arrive
  std::uint64_t shared_cpu = 0;  ///< times that a worker found its CPU shared, and stopped spinning
  std::uint64_t inherited = 0;   ///< fibers that started with their kind's move cost
  std::uint64_t went_home = 0;   ///< visits and new fibers that went to a Home's worker
  std::uint64_t homes_moved = 0;  ///< times that a Home changed its worker
  std::uint64_t went_first = 0;   ///< times that a queued fiber was chosen because it was warm

  /// The share of wakeups that moved, from 0 to 1.
  [[nodiscard]] double moved_share() const noexcept;

  /// The counts between two snapshots.
  friend Stats operator-(const Stats& later, const Stats& earlier) noexcept;
};

/// What the scheduler has learned of one fiber.
struct FiberStats {
  std::chrono::nanoseconds short_sleep{};  ///< the average for which its worker is reserved
  std::chrono::nanoseconds run{};          ///< its average time between two waits
  std::chrono::nanoseconds move_cost{};    ///< what it is taken to lose by a move within one LLC
  std::uint64_t moves = 0;                 ///< wakeups after which it ran on another worker
};

/// A snapshot of a BlockingPool, or of the pool that blocking() uses.
struct BlockingStats {
  unsigned thread_limit = 0;    ///< the calls that may run at once, nested ones apart
  unsigned threads = 0;         ///< those that exist, busy or idle
  unsigned running = 0;         ///< calls that are on a thread
  std::size_t queued = 0;       ///< calls that are waiting their turn
  std::uint64_t completed = 0;  ///< calls that ran, and returned or threw
  std::uint64_t refused = 0;    ///< calls that found the queue full, or no thread to be had
  std::uint64_t withdrawn = 0;  ///< calls that a deadline or a cancellation took out of the queue
  std::chrono::duration<double> time_queued{};  ///< by all the calls that have left the queue
};

}  // namespace hearth
