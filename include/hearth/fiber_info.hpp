/// @file
/// A fiber as a dump or a stall report sees it.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <hearth/stats.hpp>
#include <optional>
#include <string>
#include <vector>

namespace hearth {

/// One fiber at one moment. What could not be read safely then is left empty.
struct FiberInfo {
  /// What it was doing.
  enum class State : std::uint8_t {
    running,   ///< on its worker
    runnable,  ///< waiting for a worker, or between two other states
    waiting,   ///< for what `waits_for` says
  };

  /// The fiber and its stack on several lines, with functions named from the program's symbol
  /// tables, which this reads. The name is quoted and escaped.
  [[nodiscard]] std::string to_string() const;

  std::uint64_t id = 0;           ///< as this_fiber::id() gives it, or 0 if that is unknown
  std::string name;               ///< as it was set, or empty
  State state = State::runnable;  ///< what it was doing
  std::string waits_for;          ///< in words, such as "a Mutex"; they may change between releases
  std::chrono::nanoseconds duration{};  ///< how long it had been in that state
  std::optional<unsigned> worker;       ///< where it was running, or last ran
  std::size_t stack_size = 0;           ///< in bytes
  std::optional<FiberStats> stats;      ///< what the scheduler has learned of it
  std::vector<const void*> stack;       ///< return addresses, innermost first, at most 64
};

}  // namespace hearth
