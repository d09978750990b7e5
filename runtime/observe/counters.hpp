// The counts behind hearth::Stats.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <hearth/stats.hpp>

#include "policy/reservation.hpp"
#include "policy/wakeup.hpp"

namespace hearth::detail {

enum class Count : std::uint8_t {
  spawned = policy::reason_count,  // the decisions come first, numbered as policy::Reason
  finished,
  moved,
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
};

constexpr Count count_of(policy::Reason reason) noexcept { return static_cast<Count>(reason); }

// The outcome must not be `none`.
constexpr Count count_of(policy::Outcome outcome) noexcept {
  return static_cast<Count>(index(Count::reservations_made) + index(outcome));
}

// Stores release and loads acquire, so that shutdown can count on `spawned` and `finished`.
class Counters {
 public:
  // For counters that one thread writes, which then need no locked instruction.
  void add(Count count) noexcept {
    std::atomic<std::uint64_t>& cell = cells_[index(count)];
    cell.store(cell.load(std::memory_order_relaxed) + 1, std::memory_order_release);
  }

  void add_shared(Count count) noexcept {
    cells_[index(count)].fetch_add(1, std::memory_order_release);
  }

  [[nodiscard]] std::uint64_t operator[](Count count) const noexcept {
    return cells_[index(count)].load(std::memory_order_acquire);
  }

  void add_to(Stats& stats) const noexcept;

 private:
  std::array<std::atomic<std::uint64_t>, index(Count::stole_io) + 1> cells_{};
};

}  // namespace hearth::detail
