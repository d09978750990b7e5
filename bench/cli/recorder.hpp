// What the commands that measure have in common: progress, Ctrl-C, and where the results go.
#pragma once

#include <CLI/CLI.hpp>
#include <functional>
#include <string>

#include "common/verdict.hpp"
#include "live/match.hpp"

namespace bench {

struct Destination {
  void add_flags(CLI::App& command);
  [[nodiscard]] bool is_text() const noexcept { return !json && !csv; }

  std::string file{};
  bool json = false;
  bool csv = false;
  bool decisions = false;
  bool brief = false;  // only each contender's own figures
};

// How many rounds a comparison gets.
struct Schedule {
  void add_flags(CLI::App& command);

  // While a target or the question is undecided, the rounds are doubled.
  [[nodiscard]] bool wants_more(unsigned finished, const Comparison& comparison) const;

  unsigned rounds;
  unsigned most_rounds = 48;
  std::vector<Target> targets{};
  bool (*is_answered)(const Comparison&) = nullptr;  // the question, if there is one
  Duration time = Duration::max();                   // after which no round begins
};

class Recorder {
 public:
  // Throws std::runtime_error if the file could not be written.
  Recorder(Destination destination, Timing timing, Schedule schedule);

  // Runs so many steps, each of which calls measure(), and then prints and saves whatever was
  // measured. `conclude` follows results that are text.
  void run(std::size_t steps, const std::function<void(std::size_t)>& step,
           const std::function<void(const Results&)>& conclude);

  // Whatever the match throws is passed on, once the finished rounds are kept.
  void measure(Match match);

  const Interrupt interrupt;

 private:
  void show_progress(const std::string& what, unsigned round) const;

  Destination destination_;
  Schedule schedule_;
  Results results_;
  std::string place_;  // among the steps
};

}  // namespace bench
