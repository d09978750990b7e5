// One round of `hearth-bench try`: a user's server under their load, or a program by itself.
#pragma once

#include <optional>
#include <string>

#include "live/match.hpp"
#include "try/pattern.hpp"

namespace bench {

// In its commands, {port} stands for a free port.
struct Trial {
  // The server is started anew. Throws std::runtime_error if a command fails.
  [[nodiscard]] Figures run(const Turn& turn, const Interrupt& interrupt) const;

  // The same, for what `hearth-run --stats` prints.
  [[nodiscard]] std::string explain(const Contender& contender, const Interrupt& interrupt,
                                    std::vector<std::string>& warnings) const;

  std::string launcher;  // hearth-run, or none if the server links hearth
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
