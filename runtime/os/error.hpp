// Errors from system calls.
#pragma once

#include <exception>
#include <string>
#include <string_view>

namespace hearth::detail::os {

// errno. Code that runs on fibers must read it through this call: the compiler keeps errno's
// address across a switch, after which it may be another thread's.
int last_error() noexcept;

// A system call's result in the kernel's own convention, where a failure is minus its errno.
inline long checked(long result) noexcept { return result < 0 ? -last_error() : result; }

// Throws std::system_error, reading "hearth: <what>: <the error's text>".
[[noreturn]] void fail(int error, const std::string& what);

// The text of one of hearth's errors, to go within another.
std::string without_prefix(const std::exception& error);

// Reports a misuse that cannot be thrown, and terminates.
[[noreturn]] void die(std::string_view what) noexcept;

}  // namespace hearth::detail::os
