// One of those that a comparison measures: hearth under a policy, or a peer.
#pragma once

#include <filesystem>
#include <hearth/options.hpp>
#include <string>
#include <vector>

#include "live/interrupt.hpp"

namespace bench {

struct Contender {
  // Whether it runs the jobs of `compare`, or is a server for `serve`.
  enum class Role : std::uint8_t { jobs, server, both };

  static Contender of(const hearth::Policy& policy);

  // One of peers(). Throws std::invalid_argument.
  static Contender named(std::string_view peer);

  [[nodiscard]] bool is_peer() const noexcept { return !policy; }
  [[nodiscard]] bool suits(Role use) const noexcept { return role == use || role == Role::both; }
  [[nodiscard]] std::filesystem::path path() const;

  // The same, but it throws Unsupported, with the advice, if there is no such file.
  [[nodiscard]] std::string built() const;

  // Of the runtime that a peer uses. Empty if there is none.
  [[nodiscard]] std::string version(const Interrupt& interrupt) const;

  std::string name;
  Role role = Role::both;
  std::string program{};  // beside hearth-bench, or none for hearth-bench itself
  std::string_view description{};
  std::string_view advice{};  // on building it, with {sources}, {program} and {prefix} to fill in
  bool is_hearth = false;     // as a peer may be, if it is another build or is placed by hand
  std::optional<hearth::Policy> policy{};
  std::vector<std::string> variables{};  // for the environment of its process

  // In `try`, lines for bash take the program's place. One that makes its own work has no load.
  std::string command{};
  std::string load{};
};

std::vector<Contender> peers();

// hearth-bench runs this one itself, as a command of that name.
inline constexpr const char* threads_peer = "pthreads";

}  // namespace bench
