// Calling a function of libc that hearth defines too.
#pragma once

#include <dlfcn.h>

#include <array>
#include <atomic>
#include <cstddef>
#include <string_view>

namespace hearth::detail {

// The definition that follows the caller's. Each library needs its own copy of this function, since
// RTLD_NEXT goes by where the call comes from.
[[gnu::visibility("hidden")]] inline void* find_next(const char* name) noexcept {
  void* found = ::dlsym(RTLD_NEXT, name);
#ifdef __x86_64__
  // Before glibc 2.36, dlsym() gives the oldest version of a function.
  const std::string_view text = name;
  const char* current = text.starts_with("posix_spawn") ? "GLIBC_2.15" : nullptr;
  if (text.starts_with("pthread_cond_") && !text.ends_with("clockwait")) current = "GLIBC_2.3.2";
  if (current != nullptr && found == ::dlvsym(RTLD_NEXT, name, "GLIBC_2.2.5"))
    found = ::dlvsym(RTLD_NEXT, name, current);
#endif
  return found;
}

// Chooses between `next` and a sanitizer's wrapper, and ends the process if there is nothing to
// call. `name` must lie in the library that asks.
void* find_original(void* next, const char* name, const char* sanitizers_name) noexcept;

struct FunctionName {
  static constexpr std::size_t prefix = sizeof "__interceptor_" - 1;

  consteval FunctionName(const char* name) {
    for (std::size_t i = 0; name[i] != '\0'; ++i) prefixed.at(prefix + i) = name[i];
  }

  std::array<char, 48> prefixed{"__interceptor_"};
};

template <FunctionName Name, class Function>
class Original;

// A call is one jump. The first, which may come before any constructor has run, finds its target.
template <FunctionName Name, bool never_throws, class Result, class... Arguments>
class Original<Name, Result(Arguments...) noexcept(never_throws)> {
 public:
  Result operator()(Arguments... arguments) const noexcept(never_throws) {
    return target.load(std::memory_order_relaxed)(arguments...);
  }

  static void find() noexcept {
    const char* name = &Name.prefixed[FunctionName::prefix];
    target = reinterpret_cast<Pointer>(find_original(find_next(name), name, Name.prefixed.data()));
  }

 private:
  using Pointer = Result (*)(Arguments...) noexcept(never_throws);

  static Result find_and_call(Arguments... arguments) noexcept(never_throws) {
    find();
    return Original{}(arguments...);
  }

  [[gnu::visibility("hidden")]] static inline constinit std::atomic<Pointer> target{&find_and_call};
};

}  // namespace hearth::detail
