#include "text/text.hpp"

#include <algorithm>
#include <array>
#include <bit>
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

std::size_t printable_length(std::string_view text) noexcept {
  const auto lead = static_cast<unsigned char>(text.front());
  if (lead < 0x80) return lead >= ' ' && lead != 0x7F ? 1 : 0;
  const auto length = static_cast<std::size_t>(std::countl_one(lead));
  if (length < 2 || length > 4 || length > text.size()) return 0;
  unsigned code = lead & (0x7FU >> length);
  for (const char c : text.substr(1, length - 1)) {
    if ((static_cast<unsigned char>(c) & 0xC0U) != 0x80) return 0;
    code = (code << 6U) | (static_cast<unsigned char>(c) & 0x3FU);
  }
  constexpr std::array least{0xA0U, 0x800U, 0x10000U};
  const bool is_reserved = (code >= 0xD800 && code < 0xE000) || code == 0xFFFE || code == 0xFFFF;
  const bool rearranges_lines =
      (code >= 0x2028 && code <= 0x202E) || (code >= 0x2066 && code <= 0x2069);
  return code >= least[length - 2] && code <= 0x10FFFF && !is_reserved && !rearranges_lines ? length
                                                                                            : 0;
}

std::string_view take_escaped(std::string_view& text, std::array<char, 4>& room) noexcept {
  constexpr std::string_view digits = "0123456789abcdef";
  const std::size_t length = printable_length(text);
  const std::string_view taken = text.substr(0, std::max<std::size_t>(length, 1));
  text.remove_prefix(taken.size());
  if (taken == "\"") return R"(\")";
  if (taken == "\\") return R"(\\)";
  if (length != 0) return taken;
  const auto code = static_cast<unsigned char>(taken.front());
  room = {'\\', 'x', digits[code / 16U], digits[code % 16U]};
  return {room.data(), room.size()};
}

std::string quote(std::string_view text) {
  constexpr std::size_t longest = 300;
  std::string quoted = "\"";
  std::array<char, 4> room{};
  for (std::string_view rest = text.substr(0, longest); !rest.empty();)
    quoted += take_escaped(rest, room);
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
