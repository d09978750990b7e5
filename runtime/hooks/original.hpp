// Calling the function that a hook replaces.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>

namespace hearth::detail {

// Ends the process if there is none. `sanitizers_name` is that of a sanitizer's wrapper.
void* find_original(const char* name, const char* sanitizers_name) noexcept;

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
    target = reinterpret_cast<Pointer>(
        find_original(&Name.prefixed[FunctionName::prefix], Name.prefixed.data()));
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
