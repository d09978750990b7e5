// The descriptors that runtimes keep, in a program that does not know of them.
//
// Under hearth-run a program must get the numbers that it would get without hearth, and may close
// all that it did not open. So hearth's own then take high numbers, and are recorded. Until
// keep_high() is called none of this does anything. All of it is safe in a signal handler.
#pragma once

#include <optional>

namespace hearth::detail::os::own_descriptors {

void keep_high() noexcept;
bool are_kept_high() noexcept;

// Without libc, whose calls may be hearth's own.
int close_directly(int fd) noexcept;

// Returns the number that it has from now on. A negative one is returned with errno as it was.
// `close` is given the old number.
int adopt(int fd, int (*close)(int) = close_directly) noexcept;

// Before it is closed.
void disown(int fd) noexcept;

bool contains(int fd) noexcept;
std::optional<int> first_from(int fd) noexcept;

// For a forked child that starts afresh.
void close_all_in_child() noexcept;

}  // namespace hearth::detail::os::own_descriptors
