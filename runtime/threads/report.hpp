// What hearth tells the user of a program whose threads it runs.
#pragma once

#include <string_view>

namespace hearth::detail::reports {

// Once the process has been patched, and before its first thread.
void prepare() noexcept;

// Has this process print its statistics even if it starts no thread. Its children will not.
void speak_without_threads() noexcept;

// Says that the threads run on the kernel's from now on, "since <why>". Only the first call does.
void say_why_not(std::string_view why) noexcept;

// As the process ends, perhaps in a signal handler. Prints the statistics, if they were asked for.
void at_exit() noexcept;

}  // namespace hearth::detail::reports
