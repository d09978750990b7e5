// What hearth tells the user of a program whose threads it runs.
#pragma once

#include <array>
#include <optional>
#include <string_view>

#include "text/text.hpp"

namespace hearth::detail::reports {

// For a value of HEARTH_STATS, which may be null. Empty if it is neither on nor off.
inline std::optional<bool> asks_for_statistics(const char* value) noexcept {
  constexpr auto names =
      std::to_array<std::string_view>({"off", "on", "0", "1", "false", "true", "no", "yes", ""});
  const std::optional<std::size_t> found = text::find_name(value != nullptr ? value : "", names);
  return found ? std::optional{*found % 2 == 1} : std::nullopt;
}

// Once the process has been patched, and before its first thread.
void prepare() noexcept;

// Has this process print its statistics even if it starts no thread. Its children will not.
void speak_without_threads() noexcept;

// Says that the threads run on the kernel's from now on, "since <why>". Only the first call does.
void say_why_not(std::string_view why) noexcept;

// As the process ends, perhaps in a signal handler. Prints the statistics, if they were asked for.
void at_exit() noexcept;

}  // namespace hearth::detail::reports
