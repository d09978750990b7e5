// Options, completed from the environment and checked.
#pragma once

#include <hearth/detail/time.hpp>
#include <hearth/options.hpp>
#include <optional>
#include <string>

#include "fiber/stack.hpp"
#include "topology/machine.hpp"
#include "topology/plan.hpp"

namespace hearth::detail {

inline constexpr unsigned usual_spare_threads = 256;

struct Settings {
  Machine machine;
  std::optional<double> quota;
  Plan plan;
  Policy policy;
  std::optional<IoBackend> io;
  std::string io_setting;  // what asked for `io`, for messages
  StackClass stack_class{};
  unsigned spare_threads = 0;
  std::optional<std::uint64_t> seed;  // of virtual time
  bool is_checked = false;
  std::optional<Duration> stall_limit;
};

// Throws std::invalid_argument, naming the setting, its value and the valid choices.
Settings settings_from(const Options& options);

}  // namespace hearth::detail
