// One round of `hearth-bench try`: a user's server under their load, or a program by itself.
#pragma once

#include <optional>
#include <string>

#include "common/figures.hpp"
#include "try/pattern.hpp"

namespace bench {

// One way to run the server.
struct Entrant {
  std::string name;
  std::string line;
  std::string load{};  // or none, for a program that makes its own work
  Launcher launcher{};
  bool is_on_hearth = false;
  bool is_launched = false;  // by hearth-run
};

// In its commands, {port} stands for a free port.
struct Trial {
  struct Outcome {
    Figures figures;
    std::vector<std::string> warnings;
  };

  // The server is started anew. Throws std::runtime_error if a command fails.
  [[nodiscard]] Outcome run(const Entrant& entrant, const Interrupt& interrupt) const;

  // The same, for what `hearth-run --stats` prints. It is empty if there was nothing.
  [[nodiscard]] std::string explain(Entrant entrant, const Interrupt& interrupt) const;

  std::string before;
  serve::Layout layout;

  // With neither of the first two, the whole load counts as one request.
  std::optional<Pattern> rate;
  std::optional<Pattern> took;
  std::optional<Pattern> p50;
  std::optional<Pattern> p99;
  std::optional<Pattern> longest_pause;
  std::optional<Pattern> cpu_time;
  std::string time_unit = "ms";

  Duration start_limit = std::chrono::seconds{30};
  Duration load_limit = std::chrono::minutes{10};
  Duration stop_limit = std::chrono::seconds{5};
};

}  // namespace bench
