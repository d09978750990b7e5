// The runtimes that hearth is compared with. Each runs a job in a process of its own.
#pragma once

#include <filesystem>
#include <span>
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
};

std::span<const Peer> peers() noexcept;

}  // namespace bench
