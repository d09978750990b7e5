// A regular expression that picks one figure out of a command's output.
#pragma once

#include <regex>
#include <string>
#include <string_view>

#include "try/command.hpp"

namespace bench {

class Pattern {
 public:
  // Its first group is the figure. Throws std::invalid_argument.
  Pattern(std::string flag, const std::string& text);

  // These two read the last match, and throw std::runtime_error if that is not what they want.
  [[nodiscard]] double rate_in(const Command& command) const;

  // `unit` is for a number that has none.
  [[nodiscard]] Duration time_in(const Command& command, std::string_view unit) const;

 private:
  auto read(const Command& command, auto parse) const;

  std::string flag_;
  std::string text_;
  std::regex expression_;
};

}  // namespace bench
