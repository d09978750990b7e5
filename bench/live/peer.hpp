// The runtimes and servers that hearth is compared with. Each runs in a process of its own.
#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <string_view>

#include "common/job.hpp"
#include "live/interrupt.hpp"

namespace bench {

struct Peer {
  // Whether it runs the jobs of `compare`, or is a server for `serve`.
  enum class Role : std::uint8_t { jobs, server, both };

  [[nodiscard]] bool suits(Role wanted) const noexcept {
    return role == wanted || role == Role::both;
  }

  // Of the runtime that it uses. Empty if there is none.
  [[nodiscard]] std::string version(const Interrupt& interrupt) const;

  // Beside hearth-bench.
  [[nodiscard]] std::filesystem::path path() const;

  // Throws Unsupported, with the reason, if the peer is not built, lacks the program, or fails.
  [[nodiscard]] Figures run(const Job& job, const Interrupt& interrupt) const;

  std::string_view name;
  Role role;
  std::string_view program;  // or none, for hearth-bench itself
  std::string_view description;
};

// hearth-bench runs this one itself, as a command of that name.
inline constexpr std::string_view threads_peer = "pthreads";

std::span<const Peer> peers() noexcept;

}  // namespace bench
