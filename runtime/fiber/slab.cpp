#include "fiber/slab.hpp"

#include <unistd.h>

#include <algorithm>
#include <bitset>
#include <stdexcept>
#include <string>

#include "fiber/sanitizers.hpp"
#include "os/valgrind.hpp"

namespace hearth::detail {
namespace {

// Neighbouring slabs count as one of the process's mappings, until one between them goes.
constexpr std::size_t most_slab_bytes = std::size_t{9} << 19U;
constexpr std::size_t most_stacks = most_slab_bytes / min_stack_bytes;

std::size_t stride_of(StackClass size) noexcept {
  return guard_bytes() + std::max(bytes_of(size), static_cast<std::size_t>(::getpagesize()));
}

}  // namespace

// At least what -fstack-clash-protection assumes, which makes larger frames probe their way down.
std::size_t guard_bytes() noexcept {
#ifdef __x86_64__
  constexpr std::size_t assumed = std::size_t{16} << 10U;
#else
  constexpr std::size_t assumed = std::size_t{64} << 10U;
#endif
  return std::max(assumed, static_cast<std::size_t>(::getpagesize()));
}

StackClass stack_class_for(std::size_t bytes, std::string_view setting) {
  if (bytes < min_stack_bytes || bytes > max_stack_bytes) {
    throw std::invalid_argument{"hearth: " + std::string{setting} + " is " + std::to_string(bytes) +
                                "; choose from 16384 (16 KiB) to 1073741824 (1 GiB) bytes"};
  }
  return static_cast<StackClass>(std::countr_zero(std::bit_ceil(bytes) / min_stack_bytes));
}

Slab::Slab(StackClass of_size, std::size_t made_before)
    : size{of_size},
      capacity{std::max<std::size_t>(1, std::min(made_before, most_slab_bytes / stride_of(size)))},
      mapping{capacity * stride_of(size)} {
  stacks.reserve(capacity);
}

Slab::~Slab() {
  for (const Stack& stack : stacks) {
    os::valgrind::remove_stack(stack.valgrind_id);
    sanitizers::unpoison(stack.low, stack.bytes);  // for whatever is mapped here next
  }
}

Stack& Slab::cut(StackPool& pool, std::size_t serial) {
  const std::size_t stride = stride_of(size);
  std::byte* start = mapping.data() + (stacks.size() * stride);
  os::install_guard({start, guard_bytes()});
  // Tops that all lay at a page boundary would compete for the same few cache sets.
  constexpr std::size_t line = 64;
  constexpr std::size_t colours = 12;
  Stack& stack = stacks.emplace_back(Stack{
      .low = start + guard_bytes(),
      .bytes = stride - guard_bytes() - (serial % colours * line),
      .size = size,
      .pool = &pool,
      .slab = this,
  });
  stack.valgrind_id = os::valgrind::add_stack(stack.low, stack.low + stack.bytes);
  return stack;
}

// Neighbours are released with one call, which passes over the guard between them.
void Slab::release_unneeded() noexcept {
  const std::size_t stride = stride_of(size);
  std::bitset<most_stacks + 1> is_unneeded;
  for (Pile<Stack> rest = unneeded; !rest.empty();)
    is_unneeded[static_cast<std::size_t>(rest.pop().low - mapping.data()) / stride] = true;
  for (std::size_t first = 0, end = 0; first < capacity; first = ++end) {
    while (is_unneeded[end]) ++end;
    if (end == first) continue;
    os::release_pages({mapping.data() + (first * stride) + guard_bytes(),
                       ((end - first) * stride) - guard_bytes()});
  }
}

}  // namespace hearth::detail
