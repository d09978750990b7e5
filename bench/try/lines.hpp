// The lines of a program's output, however much of it there is.
#pragma once

#include <istream>
#include <iterator>
#include <regex>
#include <string>

namespace bench {

// The rest of a longer one is dropped, since std::regex takes stack for each character.
inline constexpr std::size_t longest_line = 8192;

// A carriage return ends a line too, as in a progress meter. Colours are left out.
void for_each_line(std::istream& output, auto visit) {
  static const std::regex colour{"\x1b\\[[0-9;]*m"};
  std::string line;
  const auto plain = [&] {
    return line.find('\x1b') == std::string::npos ? line : std::regex_replace(line, colour, "");
  };
  for (std::istreambuf_iterator<char> next{output}, end; next != end; ++next) {
    if (*next == '\n' || *next == '\r') {
      visit(plain());
      line.clear();
    } else if (line.size() < longest_line) {
      line += *next;
    }
  }
  visit(plain());
}

}  // namespace bench
