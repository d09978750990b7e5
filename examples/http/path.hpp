// A URL's path as a key.
#pragma once

#include <charconv>
#include <optional>
#include <string>
#include <string_view>

namespace gateway {

// Nothing if an escape is malformed.
inline std::optional<std::string> percent_decoded(std::string_view text) {
  std::string decoded;
  for (std::size_t at = 0; at < text.size(); ++at) {
    auto byte = static_cast<unsigned char>(text[at]);
    if (byte == '%') {
      const std::string_view digits = text.substr(at + 1, 2);
      const char* stop = std::from_chars(digits.begin(), digits.end(), byte, 16).ptr;
      if (stop - digits.begin() != 2) return std::nullopt;
      at += 2;
    }
    decoded += static_cast<char>(byte);
  }
  return decoded;
}

}  // namespace gateway
