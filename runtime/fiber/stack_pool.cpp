#include "fiber/stack_pool.hpp"

#include <unistd.h>

#include <algorithm>
#include <mutex>
#include <span>
#include <stdexcept>
#include <string>

#include "os/valgrind.hpp"

namespace hearth::detail {
namespace {

constexpr std::size_t trim_batch = 256;
constexpr std::size_t max_slab_bytes = std::size_t{256} << 20U;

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

namespace {

std::size_t stride_of(StackClass size) noexcept {
  return guard_bytes() + std::max(bytes_of(size), static_cast<std::size_t>(::getpagesize()));
}

// Neighbours are released with one call, which passes over the guard between them.
void release_memory(std::span<Stack*> stacks) noexcept {
  std::ranges::sort(stacks, {}, &Stack::low);
  const std::size_t stride = stride_of(stacks.front()->size);
  for (std::size_t first = 0, end = 1; first < stacks.size(); first = end++) {
    while (end < stacks.size() && stacks[end]->low == stacks[end - 1]->low + stride) ++end;
    os::release_pages({stacks[first]->low, ((end - first) * stride) - guard_bytes()});
  }
}

}  // namespace

StackClass stack_class_for(std::size_t bytes, std::string_view setting) {
  if (bytes < min_stack_bytes || bytes > max_stack_bytes) {
    throw std::invalid_argument{"hearth: " + std::string{setting} + " is " + std::to_string(bytes) +
                                "; choose from 16384 (16 KiB) to 1073741824 (1 GiB) bytes"};
  }
  return static_cast<StackClass>(std::countr_zero(std::bit_ceil(bytes) / min_stack_bytes));
}

void StackPool::take(StackClass size, StackList& into, std::size_t most) noexcept {
  Shelf& shelf = shelves_[index(size)];
  if (!shelf.is_stocked.get()) return;
  const std::lock_guard lock{lock_};
  (shelf.used.size() > 0 ? shelf.used : shelf.clean).move_to(into, most);
  shelf.unneeded = std::min(shelf.unneeded, shelf.used.size());
  shelf.is_stocked.set(shelf.used.size() + shelf.clean.size() != 0);
}

void StackPool::give_back(StackClass size, StackList& from, std::size_t count) noexcept {
  Shelf& shelf = shelves_[index(size)];
  const std::lock_guard lock{lock_};
  from.move_to(shelf.used, count);
  shelf.is_stocked.set(true);
}

bool StackPool::trim() noexcept {
  bool any_left = false;
  for (Shelf& shelf : shelves_) any_left |= trim(shelf);
  return any_left;
}

bool StackPool::trim(Shelf& shelf) noexcept {
  std::array<Stack*, trim_batch> room{};
  std::unique_lock lock{lock_};
  while (shelf.unneeded > 0) {
    const std::span batch{room.data(), std::min(shelf.unneeded, trim_batch)};
    for (Stack*& stack : batch) stack = &shelf.used.pop();
    shelf.unneeded -= batch.size();
    lock.unlock();
    release_memory(batch);
    lock.lock();
    for (Stack* stack : batch) shelf.clean.push(*stack);
    shelf.is_stocked.set(true);
  }
  shelf.unneeded = shelf.used.size();
  return shelf.unneeded != 0;
}

StackFactory::~StackFactory() {
  for (const Stack& stack : stacks_) os::valgrind::remove_stack(stack.valgrind_id);
}

Stack& StackFactory::make(StackClass size, StackPool& pool) {
  Slab& slab = slabs_[index(size)];
  const std::size_t stride = stride_of(size);
  if (slab.left == 0) {
    const std::size_t count =
        std::max<std::size_t>(1, std::min(slab.made, max_slab_bytes / stride));
    slab.next = mappings_.emplace_back(count * stride).data();
    slab.left = count;
  }
  os::install_guard({slab.next, guard_bytes()});
  // Tops that all lay at a page boundary would compete for the same few cache sets.
  constexpr std::size_t line = 64;
  constexpr std::size_t colours = 12;
  Stack& stack = stacks_.emplace_back(Stack{
      .low = slab.next + guard_bytes(),
      .bytes = stride - guard_bytes() - (slab.made % colours * line),
      .size = size,
      .pool = &pool,
  });
  stack.valgrind_id = os::valgrind::add_stack(stack.low, stack.low + stack.bytes);
  slab.next += stride;
  --slab.left;
  ++slab.made;
  return stack;
}

}  // namespace hearth::detail
