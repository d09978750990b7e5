#include "text/text.hpp"

#include <algorithm>
#include <charconv>

namespace hearth::detail::text {
namespace {

char fold(char c) noexcept {
  if (c == '_') return '-';
  return c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
}

}  // namespace

std::string_view trim(std::string_view text) noexcept {
  constexpr std::string_view spaces = " \t\r\n";
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(spaces)));
  return text.substr(0, text.find_last_not_of(spaces) + 1);
}

std::optional<std::size_t> find_name(std::string_view given,
                                     std::span<const std::string_view> names) noexcept {
  given = trim(given);
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (std::ranges::equal(given, names[i], {}, fold, fold)) return i;
  }
  return std::nullopt;
}

std::optional<unsigned long> parse_count(std::string_view text) noexcept {
  unsigned long count = 0;
  const auto [stop, error] = std::from_chars(text.begin(), text.end(), count);
  if (error != std::errc{} || stop != text.end()) return std::nullopt;
  return count;
}

std::string quote(std::string_view text) {
  constexpr std::size_t longest = 300;
  constexpr std::string_view digits = "0123456789abcdef";
  std::string quoted = "\"";
  for (const char c : text.substr(0, longest)) {
    const auto code = static_cast<unsigned char>(c);
    if (code < 0x20 || code == 0x7F) {
      quoted += {'\\', 'x', digits[code / 16U], digits[code % 16U]};
    } else {
      quoted += c;
    }
  }
  return quoted + (text.size() > longest ? "...\"" : "\"");
}

std::string either(std::span<const std::string_view> names) {
  std::string list;
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (i > 0) list += i + 1 == names.size() ? " or " : ", ";
    list += names[i];
  }
  return list;
}

}  // namespace hearth::detail::text
