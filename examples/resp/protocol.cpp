#include "resp/protocol.hpp"

#include <algorithm>
#include <array>
#include <charconv>

namespace resp {
namespace {

using State = Parsed::State;

constexpr auto npos = std::string_view::npos;

Parsed malformed(std::string_view fault) noexcept { return {State::malformed, 0, fault}; }

Parsed partial(std::size_t least) noexcept {
  return least > max_request ? malformed("the request is over 1 MiB")
                             : Parsed{State::partial, least};
}

// Reads a line such as "$5\r\n" at `at`, and moves past it.
Parsed parse_length(std::string_view input, std::size_t& at, char kind, std::size_t& length) {
  constexpr std::size_t longest_line = 24;
  const std::string_view rest = input.substr(at, longest_line);
  if (!rest.empty() && rest.front() != kind) return malformed("expected a bulk string");
  const std::size_t end = rest.find("\r\n");
  if (end == npos && rest.size() < longest_line) return partial(input.size() + 1);
  const std::optional<std::int64_t> number =
      end == npos ? std::nullopt : parse_integer(rest.substr(1, end - 1));
  if (!number || *number < 0) return malformed("a length is not a whole number");
  length = static_cast<std::size_t>(*number);
  at += end + 2;
  return {State::complete};
}

Parsed parse_array(std::string_view input, Words& words) {
  std::size_t at = 0;
  std::size_t count = 0;
  if (const Parsed p = parse_length(input, at, '*', count); p.state != State::complete) return p;
  if (count > max_words) return malformed("the request has over 1024 words");
  while (words.size() < count) {
    std::size_t length = 0;
    if (const Parsed p = parse_length(input, at, '$', length); p.state != State::complete) return p;
    const std::size_t end = at + length + 2;
    if (end > std::min(input.size(), max_request)) return partial(end);
    if (input.substr(at + length, 2) != "\r\n")
      return malformed("a string is not its stated length");
    words.push_back(input.substr(at, length));
    at = end;
  }
  return {State::complete, at};
}

Parsed parse_inline(std::string_view input, Words& words) {
  const std::size_t end = input.substr(0, max_inline_request).find('\n');
  if (end == npos && input.size() < max_inline_request) return partial(input.size() + 1);
  if (end == npos) return malformed("the inline request is over 4 KiB");
  constexpr std::string_view spaces = " \t\r";
  const std::string_view line = input.substr(0, end);
  // Taken as plain words, quotes would be stored as part of a value.
  if (line.find_first_of("\"'") != npos) return malformed("an inline request cannot hold quotes");
  for (std::size_t at = line.find_first_not_of(spaces); at != npos;) {
    const std::size_t stop = std::min(line.find_first_of(spaces, at), end);
    words.push_back(line.substr(at, stop - at));
    at = line.find_first_not_of(spaces, stop);
  }
  if (words.size() > max_words) return malformed("the request has over 1024 words");
  return {State::complete, end + 1};
}

}  // namespace

Parsed parse_request(std::string_view input, Words& words) {
  words.clear();
  return input.starts_with('*') ? parse_array(input, words) : parse_inline(input, words);
}

std::optional<std::int64_t> parse_integer(std::string_view text) noexcept {
  std::int64_t value = 0;
  const auto [stop, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc{} || stop != text.end()) return std::nullopt;
  if (text != "0" && (text.starts_with('0') || text.starts_with("-0"))) return std::nullopt;
  return value;
}

void Replies::error(std::string_view text) {
  text_ += '-';
  for (const char c : text) text_ += c == '\r' || c == '\n' ? ' ' : c;
  text_ += "\r\n";
}

void Replies::bulk(std::string_view bytes) {
  line('$', std::ssize(bytes));
  text_.append(bytes).append("\r\n");
}

void Replies::line(char kind, std::int64_t number) {
  std::array<char, 24> digits{kind};
  char* end = std::to_chars(digits.begin() + 1, digits.end(), number).ptr;
  text_.append(digits.begin(), end).append("\r\n");
}

}  // namespace resp
