// A fiber's stack, and the sizes that stacks come in.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "fiber/pool.hpp"

namespace hearth::detail {

class StackPool;
struct Slab;

// Sizes are powers of two, numbered from the smallest.
enum class StackClass : std::uint8_t {};

inline constexpr std::size_t min_stack_bytes = std::size_t{1} << 14U;
inline constexpr std::size_t max_stack_bytes = std::size_t{1} << 30U;
inline constexpr unsigned stack_classes = std::countr_zero(max_stack_bytes / min_stack_bytes) + 1;

constexpr std::size_t bytes_of(StackClass size) noexcept {
  return min_stack_bytes << static_cast<unsigned>(size);
}

// The size of the guard below each stack.
std::size_t guard_bytes() noexcept;

// Throws std::invalid_argument, naming `setting`, for a size out of range.
StackClass stack_class_for(std::size_t bytes, std::string_view setting);

// Kept apart from the stack's memory, which an unused stack therefore never touches.
struct Stack {
  void conceal() noexcept {}
  void reveal() noexcept {}

  std::byte* low = nullptr;
  std::size_t bytes = 0;  // usable from `low`
  StackClass size{};
  bool serves_thread = false;  // what runs on it was called from a thread's own stack
  unsigned valgrind_id = 0;
  StackPool* pool = nullptr;
  Slab* slab = nullptr;
  const void* first_frame = nullptr;         // where its fiber began, unless that was as a call
  const std::byte* calling_frame = nullptr;  // while its fiber runs another as a call
  Stack* next = nullptr;                     // while free, as is the next
  Pile<Stack> beneath{};
  void* tsan_fiber = nullptr;
};

}  // namespace hearth::detail
