// A system call that does not go through libc, and leaves errno alone.
//
// In a program that links the hooks, libc's calls may suspend their caller. hearth's own locks and
// wakeups lie beneath that, so they use this.
#pragma once

#include <sys/syscall.h>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>
#include <type_traits>

namespace hearth::detail::os {

using CallArguments = long[6];  // NOLINT(modernize-avoid-c-arrays): assembly reads it

// Returns the kernel's answer, in which a failure is minus its errno. If `give_up` is set before
// the call begins, that is -EINTR. A signal handler that sets it must see to recheck_point().
extern "C" long hearth_system_call(long number, const long* arguments,
                                   const std::atomic<bool>* give_up) noexcept;

// The code of that function, which must not be patched.
std::span<const std::byte> system_call_code() noexcept;

// Where code that a signal interrupted at `pc` must go on, so that it does not begin or restart a
// call without reading `give_up` again.
std::uintptr_t recheck_point(std::uintptr_t pc) noexcept;

template <class T>
long as_argument(T value) noexcept {
  if constexpr (std::is_pointer_v<T> || std::is_null_pointer_v<T>) {
    return reinterpret_cast<long>(value);
  } else {
    return static_cast<long>(value);
  }
}

template <class... Arguments>
long system_call_unless(const std::atomic<bool>& give_up, long number,
                        Arguments... arguments) noexcept {
  const CallArguments all{as_argument(arguments)...};
  return hearth_system_call(number, all, &give_up);
}

inline constinit const std::atomic<bool> never_give_up{false};

template <class... Arguments>
long system_call(long number, Arguments... arguments) noexcept {
  return system_call_unless(never_give_up, number, arguments...);
}

}  // namespace hearth::detail::os
