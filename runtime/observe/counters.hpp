// The counts behind hearth::Stats.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstdint>
#include <hearth/stats.hpp>
#include <string_view>
#include <type_traits>

#include "policy/reservation.hpp"
#include "policy/wakeup.hpp"

namespace hearth::detail {

enum class Count : std::uint8_t {
  spawned = policy::reason_count,  // the decisions come first, numbered as policy::Reason
  finished,
  moved_to_sibling,
  moved_in_llc,
  moved_farther,
  gave_way,
  spins,
  parks,
  reservations_made,
  reservations_honoured,
  reservations_expired,
  reservations_overridden,
  stole_impatient,
  stole_imbalance,
  stole_balance,
  stole_handoff,
  stole_timers,
  stole_io,
  packed,
  followed,
  shared_cpu,
  inherited,
  went_home,
  homes_moved,
  went_first,
};

constexpr Count count_of(policy::Reason reason) noexcept { return static_cast<Count>(reason); }

constexpr Count count_of(Distance moved) noexcept {
  if (moved <= Distance::core) return Count::moved_to_sibling;
  return moved <= Distance::llc ? Count::moved_in_llc : Count::moved_farther;
}

// The outcome must not be `none`.
constexpr Count count_of(policy::Outcome outcome) noexcept {
  return static_cast<Count>(index(Count::reservations_made) + index(outcome));
}

template <class Number>
struct NamedCount {
  std::string_view group;  // the struct within Stats, if any
  std::string_view name;
  Number* value;
};

// The fields of a Stats that are not sums of others, in the order of Count.
template <class S>
auto counts_in(S& s) noexcept {
  auto& d = s.decisions;
  auto& m = s.moves;
  auto& r = s.reservations;
  auto& t = s.steals;
  return std::to_array<NamedCount<std::remove_reference_t<decltype((s.spawned))>>>({
      {"decisions", "handoff", &d.handoff},
      {"decisions", "last_worker", &d.last_worker},
      {"decisions", "better_core", &d.better_core},
      {"decisions", "sibling", &d.sibling},
      {"decisions", "waited", &d.waited},
      {"decisions", "searched", &d.searched},
      {"decisions", "took_reserved", &d.took_reserved},
      {"decisions", "queued", &d.queued},
      {"decisions", "pinned", &d.pinned},
      {"decisions", "group", &d.group},
      {"", "spawned", &s.spawned},
      {"", "finished", &s.finished},
      {"moves", "sibling", &m.sibling},
      {"moves", "same_llc", &m.same_llc},
      {"moves", "farther", &m.farther},
      {"", "gave_way", &s.gave_way},
      {"", "spins", &s.spins},
      {"", "parks", &s.parks},
      {"reservations", "made", &r.made},
      {"reservations", "honoured", &r.honoured},
      {"reservations", "expired", &r.expired},
      {"reservations", "overridden", &r.overridden},
      {"steals", "impatient", &t.impatient},
      {"steals", "imbalance", &t.imbalance},
      {"steals", "balance", &t.balance},
      {"steals", "handoffs", &t.handoffs},
      {"steals", "timers", &t.timers},
      {"steals", "io", &t.io},
      {"", "packed", &s.packed},
      {"", "followed", &s.followed},
      {"", "shared_cpu", &s.shared_cpu},
      {"", "inherited", &s.inherited},
      {"", "went_home", &s.went_home},
      {"", "homes_moved", &s.homes_moved},
      {"", "went_first", &s.went_first},
  });
}

// Works out the fields that are sums.
void add_up(Stats& stats) noexcept;

// Stores release and loads acquire, so that shutdown can count on `spawned` and `finished`.
class Counters {
 public:
  // For counters that one thread writes, which then need no locked instruction.
  void add(Count count) noexcept { increment(cells_[index(count)]); }

  void add_delay(Duration delay) noexcept {
    const Duration::rep length = std::max(delay, Duration{1}).count();
    const auto bucket = static_cast<std::size_t>(std::bit_width(
        static_cast<std::uint64_t>(length - 1) / std::uint64_t{Stats::Delays::bound(0).count()}));
    increment(delays_[std::min(bucket, delays_.size() - 1)]);
    total_delay_ns_.store(
        total_delay_ns_.load(std::memory_order_relaxed) + static_cast<double>(length),
        std::memory_order_relaxed);
  }

  void add_shared(Count count) noexcept {
    cells_[index(count)].fetch_add(1, std::memory_order_release);
  }

  [[nodiscard]] std::uint64_t operator[](Count count) const noexcept {
    return cells_[index(count)].load(std::memory_order_acquire);
  }

  void add_to(Stats& stats) const noexcept;

 private:
  using Cell = std::atomic<std::uint64_t>;

  static void increment(Cell& cell) noexcept {
    cell.store(cell.load(std::memory_order_relaxed) + 1, std::memory_order_release);
  }

  std::array<Cell, index(Count::went_first) + 1> cells_{};
  std::array<Cell, std::tuple_size_v<decltype(Stats::Delays::counts)>> delays_{};
  std::atomic<double> total_delay_ns_{0};
};

}  // namespace hearth::detail
