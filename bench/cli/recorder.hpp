// What the commands that measure have in common: progress, Ctrl-C, and where the results go.
#pragma once

#include <CLI/CLI.hpp>
#include <functional>
#include <string>

#include "live/interrupt.hpp"
#include "live/rounds.hpp"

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

  // While a target is undecided, the rounds are doubled.
  [[nodiscard]] bool wants_more(unsigned finished, const Comparison& comparison) const;

  unsigned rounds;
  unsigned most_rounds = 48;
  std::vector<std::string> targets{};
};

class Recorder {
 public:
  // Throws std::runtime_error if the file could not be written.
  Recorder(Destination destination, Timing timing, Schedule schedule);

  // Runs `all`, which calls measure(), and then prints and saves whatever was measured. `conclude`
  // follows results that are text.
  void run(const std::function<void()>& all, const std::function<void(const Results&)>& conclude);

  // `fill` adds to the comparison a whole round at a time. `place` goes before its title in the
  // progress line. Whatever it throws is passed on, once the finished rounds are kept.
  void measure(const std::string& place, const std::function<void(Comparison&, const GoOn&)>& fill);

  const Interrupt interrupt;

 private:
  void show_progress(const std::string& what, unsigned round) const;

  Destination destination_;
  Schedule schedule_;
  Results results_;
};

}  // namespace bench
