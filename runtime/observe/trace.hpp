// A record of what the scheduler did: a ring of the newest events for each worker.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <hearth/detail/spin_lock.hpp>
#include <hearth/detail/time.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "os/cpu.hpp"
#include "policy/reservation.hpp"
#include "policy/wakeup.hpp"

namespace hearth::detail {

// Stands for a run that the beginning or the end of the trace cut through.
inline constexpr std::uint64_t unknown_fiber = 0;

struct TraceEvent {
  enum class Kind : std::uint8_t { run, wakeup, reservation, outcome };

  // Keeps as many whole characters as fit.
  void set_name(std::string_view text) noexcept;
  [[nodiscard]] std::string_view name() const noexcept { return {name_bytes.data(), name_size}; }

  [[nodiscard]] Instant recorded_at() const noexcept { return kind == Kind::run ? end : begin; }

  Kind kind;
  std::uint64_t fiber = unknown_fiber;
  Instant begin{};
  Instant end{};               // of a run, a window, or a woken fiber's patience
  WorkerId other = no_worker;  // where a run's fiber ran before, or where a wakeup sent it
  policy::Reason reason{};     // of a wakeup
  policy::Outcome outcome{};   // of the worker's latest reservation
  std::uint8_t name_size = 0;
  std::array<char, 56> name_bytes{};
};

// The events of each worker in turn, oldest first, and then those of all other threads.
using Tracks = std::vector<std::vector<TraceEvent>>;

class Trace {
 public:
  // Throws std::invalid_argument if `bytes` leaves a track almost no room, and std::bad_alloc.
  Trace(unsigned workers, std::size_t bytes);

  // `no_worker` stands for any other thread. It does nothing for a seat that has no track, or after
  // finish().
  void add(WorkerId track, const TraceEvent& event) noexcept;

  // Every track covers the same span: that of the ring that overflowed most.
  Tracks finish();

 private:
  struct alignas(os::cache_span) Ring {
    SpinLock lock;
    std::size_t capacity = 0;
    std::size_t overwritten = 0;
    std::vector<TraceEvent> events;
  };

  std::vector<Ring> rings_;
};

// In the JSON trace-event format, which Perfetto opens. Tracks after the workers' are spares'.
std::string to_trace_json(const Tracks& tracks, unsigned workers);

}  // namespace hearth::detail
