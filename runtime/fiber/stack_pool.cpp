#include "fiber/stack_pool.hpp"

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <span>
#include <stdexcept>
#include <string>
#include <utility>

#include "os/clock.hpp"
#include "os/valgrind.hpp"

namespace hearth::detail {
namespace {

constexpr Duration trim_period = std::chrono::seconds{1};
constexpr std::size_t trim_batch = 512;
constexpr std::size_t burst = 4096;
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

StackPool::~StackPool() {
  for (const Stack& stack : stacks_) os::valgrind::remove_stack(stack.valgrind_id);
}

void StackPool::take(StackClass size, StackList& into, std::size_t most) {
  const std::lock_guard lock{mutex_};
  Shelf& shelf = shelves_[index(size)];
  if (shelf.used.size() > 0) {
    shelf.used.move_to(into, most);
    shelf.unneeded = std::min(shelf.unneeded, shelf.used.size());
  } else if (shelf.clean.size() > 0) {
    shelf.clean.move_to(into, most);
  } else {
    into.push(carve(size));
  }
}

Stack& StackPool::carve(StackClass size) {
  Shelf& shelf = shelves_[index(size)];
  const std::size_t stride = stride_of(size);
  if (shelf.left_in_slab == 0) {
    const std::size_t count =
        std::max<std::size_t>(1, std::min(shelf.total, max_slab_bytes / stride));
    shelf.slab = slabs_.emplace_back(count * stride).data();
    shelf.left_in_slab = count;
  }
  os::install_guard({shelf.slab, guard_bytes()});
  // Tops that all lay at a page boundary would compete for the same few cache sets.
  constexpr std::size_t line = 64;
  constexpr std::size_t colours = 12;
  Stack& stack = stacks_.emplace_back(Stack{
      .low = shelf.slab + guard_bytes(),
      .bytes = stride - guard_bytes() - (shelf.total % colours * line),
      .size = size,
      .pool = this,
  });
  stack.valgrind_id = os::valgrind::add_stack(stack.low, stack.low + stack.bytes);
  shelf.slab += stride;
  --shelf.left_in_slab;
  ++shelf.total;
  return stack;
}

void StackPool::give_back(StackClass size, StackList& from, std::size_t count) noexcept {
  const std::lock_guard lock{mutex_};
  from.move_to(shelves_[index(size)].used, count);
  if (trim_due() == never) {
    period_ends_ = os::now() + trim_period;
    trim_due_.store(period_ends_, std::memory_order_relaxed);
  }
}

bool StackPool::trim(Instant now) noexcept {
  std::unique_lock lock{mutex_, std::try_to_lock};
  if (!lock || now < trim_due()) return false;
  if (now >= period_ends_) {
    period_ends_ = now + trim_period;
    for (Shelf& shelf : shelves_) shelf.to_trim = std::exchange(shelf.unneeded, shelf.used.size());
  }
  for (Shelf& shelf : shelves_) {
    if (trim_shelf(shelf, lock)) return false;
  }
  const bool any = std::ranges::any_of(shelves_, [](const Shelf& s) { return s.used.size() > 0; });
  trim_due_.store(any ? period_ends_ : never, std::memory_order_relaxed);
  return std::exchange(trimmed_, 0) >= burst;
}

bool StackPool::trim_shelf(Shelf& shelf, std::unique_lock<std::mutex>& lock) noexcept {
  shelf.to_trim = std::min(shelf.to_trim, shelf.used.size());
  if (shelf.to_trim == 0) return false;
  std::array<Stack*, trim_batch> room{};
  const std::span batch{room.data(), std::min(shelf.to_trim, trim_batch)};
  for (Stack*& stack : batch) stack = &shelf.used.pop();
  shelf.to_trim -= batch.size();
  trimmed_ += batch.size();
  shelf.unneeded = std::min(shelf.unneeded, shelf.used.size());
  lock.unlock();
  release_memory(batch);
  lock.lock();
  for (Stack* stack : batch) shelf.clean.push(*stack);
  return true;
}

}  // namespace hearth::detail
