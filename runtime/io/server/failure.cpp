#include <cstdio>
#include <hearth/detail/failure.hpp>
#include <new>
#include <string>

#include "text/text.hpp"

namespace hearth::detail {

// A message may quote a client, whose control characters must not reach a log or a terminal.
void print_failure(const char* subject, const std::exception_ptr& error) noexcept try {
  std::string what = "an exception of unknown type";
  try {
    std::rethrow_exception(error);
  } catch (const std::exception& thrown) {
    what = text::quote(thrown.what());
  } catch (...) {  // NOLINT(bugprone-empty-catch): it has no message
  }
  static_cast<void>(std::fprintf(stderr, "hearth: %s failed: %s\n", subject, what.c_str()));
} catch (const std::bad_alloc&) {
  static_cast<void>(std::fprintf(stderr, "hearth: %s failed, and memory is short\n", subject));
}

}  // namespace hearth::detail
