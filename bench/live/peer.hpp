// The runtimes that hearth is compared with. Each runs a job in a process of its own.
#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <string_view>

#include "common/job.hpp"
#include "live/interrupt.hpp"

namespace bench {

struct Peer {
  // Beside hearth-bench.
  [[nodiscard]] std::filesystem::path path() const;

  // Throws Unsupported, with the reason, if the peer is not built, lacks the program, or fails.
  [[nodiscard]] Figures run(const Job& job, const Interrupt& interrupt) const;

  std::string_view name;
  std::string_view program;
  std::string_view description;
  bool has_coarse_timers = false;  // which round a sleep up to about a millisecond
};

// hearth-bench runs this one itself, as a command of that name.
inline constexpr std::string_view threads_peer = "pthreads";

std::span<const Peer> peers() noexcept;

// Of the runtime that a program beside hearth-bench uses for the peer of that name. Empty if none.
std::string version_of(std::string_view program, std::string_view name, const Interrupt& interrupt);

}  // namespace bench
