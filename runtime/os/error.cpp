#include "os/error.hpp"

#include <cerrno>
#include <cstdio>
#include <exception>
#include <system_error>

namespace hearth::detail::os {

[[gnu::noinline]] int last_error() noexcept {
  asm volatile("");  // a side effect, so that link-time optimisation cannot merge two calls
  return errno;
}

void fail(int error, const std::string& what) {
  throw std::system_error{error, std::generic_category(), "hearth: " + what};
}

std::string without_prefix(const std::exception& error) {
  constexpr std::string_view prefix = "hearth: ";
  const std::string_view text = error.what();
  return std::string{text.substr(text.starts_with(prefix) ? prefix.size() : 0)};
}

void die(std::string_view what) noexcept {
  static_cast<void>(
      std::fprintf(stderr, "hearth: %.*s\n", static_cast<int>(what.size()), what.data()));
  std::terminate();
}

}  // namespace hearth::detail::os
