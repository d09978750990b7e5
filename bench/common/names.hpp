// Choosing from a table by name. Each throws std::invalid_argument, with the choices.
#pragma once

#include <stdexcept>
#include <string>
#include <vector>

#include "text/text.hpp"

namespace bench {

inline std::size_t position_in(std::span<const std::string_view> names, const std::string& kind,
                               std::string_view given) {
  namespace text = hearth::detail::text;
  if (const auto found = text::find_name(given, names)) return *found;
  throw std::invalid_argument{"unknown " + kind + " " + text::quote(given) + "; choose " +
                              text::either(names)};
}

auto find_named(const auto& choices, const std::string& kind, std::string_view given) {
  std::vector<std::string_view> names;
  names.reserve(std::size(choices));
  for (const auto& choice : choices) names.push_back(choice.name);
  return choices[position_in(names, kind, given)];
}

}  // namespace bench
