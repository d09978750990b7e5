// The default way to tell of a handler's exception.
#pragma once

#include <exception>

namespace hearth::detail {

// Prints "hearth: <subject> failed: <message>" on standard error, in one line.
void print_failure(const char* subject, const std::exception_ptr& error) noexcept;

}  // namespace hearth::detail
