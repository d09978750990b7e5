// Reading what people type, and repeating it in messages.
#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace hearth::detail::text {

std::string_view trim(std::string_view text) noexcept;

// Ignores case and surrounding spaces, and takes '-' and '_' for one another.
std::optional<std::size_t> find_name(std::string_view given,
                                     std::span<const std::string_view> names) noexcept;

// Decimal digits and nothing else.
std::optional<unsigned long> parse_count(std::string_view text) noexcept;

// The length of the UTF-8 character at the front, or zero if it is malformed or a control.
std::size_t printable_length(std::string_view text) noexcept;

// Takes a character off the front, and returns it as quote() shows it. It allocates nothing.
std::string_view take_escaped(std::string_view& text, std::array<char, 4>& room) noexcept;

// In double quotes, with quotes, controls and malformed bytes escaped, and a very long text cut
// short.
std::string quote(std::string_view text);

// "a, b or c".
std::string either(std::span<const std::string_view> names);

}  // namespace hearth::detail::text
