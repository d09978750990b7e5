/// @file
/// The scheduler's switches.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace hearth {

/// Which of the scheduler's rules are on. A default-constructed Policy is the one named `default`.
/// docs/scheduler.md describes each rule.
///
///     auto policy = hearth::Policy::parse("default,reservation=strict,handoff=off");
struct Policy {
  /// Where a woken fiber may go.
  enum class Placement : std::uint8_t {
    nearest,  ///< its last worker, else outward through the cache topology
    any,      ///< any idle worker, with no memory
    fixed,    ///< the worker that it was dealt at spawn, round-robin
  };

  /// Whether a worker is kept for the fiber that has just left it.
  enum class Reservation : std::uint8_t {
    off,
    soft,    ///< other fibers take it only when nothing else nearby is idle
    strict,  ///< other fibers wait out the window
  };

  /// How long a fiber runs before calls that need not block give way to waiting fibers.
  enum class MinRun : std::uint8_t {
    off,     ///< they give way at once
    fixed,   ///< 100 µs
    scaled,  ///< 1 ms with up to 3 fibers runnable on the worker, 3 ms up to 6, then 6 ms
  };

  /// When a Group's preferred last-level cache counts.
  enum class Groups : std::uint8_t {
    off,
    balance,  ///< at spawn, steal and balance
    wakeup,   ///< at every wakeup too
  };

  Placement placement = Placement::nearest;     ///< where a woken fiber may go
  Reservation reservation = Reservation::soft;  ///< whether its worker is kept for it
  MinRun min_run = MinRun::fixed;               ///< when it gives way
  Groups groups = Groups::balance;              ///< when its group counts

  bool handoff = true;      ///< A fiber about to block passes its worker to the one that it wakes.
  bool wait_warm = true;    ///< A fiber waits for its busy last worker if that beats a move.
  bool siblings = true;     ///< The last worker's SMT siblings are tried first.
  bool whole_cores = true;  ///< A wholly idle core is preferred to an idle thread of a busy one.
  bool fast_cores = true;   ///< On a hybrid CPU, faster cores are preferred.
  bool steal = true;        ///< Idle workers take the queues, timers and I/O of busy ones.
  bool balance = true;      ///< Fibers move to even out a lasting imbalance.
  bool spin = true;         ///< An idle worker spins through a short wait before it parks.
  bool pack = true;         ///< A light load of short runs gathers on few workers.
  bool follow = true;  ///< Beside a shared CPU, a connection's fiber goes where its packets arrive.
  bool kinds = true;   ///< A new fiber starts with what its worker has learned of its kind.
  bool homes = true;   ///< A visit to a Home goes to its data when that pays.
  bool warm_first = true;  ///< A fiber that wakes again while it is warm goes ahead of cold ones.

  /// A bit for each of the finer rules that parse() has been told to switch off. Those are there to
  /// be measured, and may change with any version.
  std::uint16_t rules_off = 0;

  /// Reads a name, optionally followed by `,field=value` pairs. Case and surrounding spaces are
  /// ignored. Throws `std::invalid_argument`, naming what is wrong and the valid choices.
  static Policy parse(std::string_view text);

  /// The names that parse() accepts, `default` first.
  static std::span<const std::string_view> names() noexcept;

  /// The shortest text that parse() reads back as this policy.
  [[nodiscard]] std::string to_string() const;

  friend bool operator==(const Policy&, const Policy&) = default;
};

}  // namespace hearth
