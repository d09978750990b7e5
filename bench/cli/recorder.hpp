// What the commands that measure have in common: progress, Ctrl-C, and where the results go.
#pragma once

#include <CLI/CLI.hpp>
#include <functional>
#include <string>

#include "common/results.hpp"
#include "live/interrupt.hpp"

namespace bench {

struct Destination {
  void add_flags(CLI::App& command);
  [[nodiscard]] bool is_text() const noexcept { return !json && !csv; }

  std::string file;
  bool json = false;
  bool csv = false;
  bool decisions = false;
};

class Recorder {
 public:
  using Progress = std::function<void(unsigned finished_rounds)>;

  // Throws std::runtime_error if the file could not be written.
  Recorder(Destination destination, Timing timing, unsigned rounds);

  // Runs `all`, which calls measure(), and then prints and saves whatever was measured. `conclude`
  // follows results that are text.
  void run(const std::function<void()>& all, const std::function<void(const Results&)>& conclude);

  // `fill` adds to the comparison a whole round at a time. `place` goes before its title in the
  // progress line. Throws Interrupted, once the finished rounds are kept.
  void measure(const std::string& place, Comparison comparison,
               const std::function<void(Comparison&, const Progress&)>& fill);

  const Interrupt interrupt;

 private:
  void show_progress(const std::string& what, unsigned round) const;

  Destination destination_;
  unsigned rounds_;
  Results results_;
};

}  // namespace bench
