#include "fiber/stack_pool.hpp"

#include <algorithm>
#include <mutex>

namespace hearth::detail {

StackPool::~StackPool() {
  while (Slab* slab = slabs_.front()) {
    slabs_.remove(*slab);
    delete slab;
  }
}

Slab& StackPool::adopt(std::unique_ptr<Slab> slab) noexcept {
  const std::lock_guard lock{lock_};
  slabs_.push_back(*slab);
  return *slab.release();
}

void StackPool::take(StackClass size, StackList& into, std::size_t most) noexcept {
  Shelf& shelf = shelves_[index(size)];
  if (!shelf.is_stocked.get()) return;
  const std::lock_guard lock{lock_};
  if (shelf.used.size() > 0) {
    shelf.used.move_to(into, most);
  } else if (Slab* slab = shelf.with_clean.front()) {
    slab->clean.move_to(into, most);
    if (slab->clean.size() == 0) shelf.with_clean.remove(*slab);
  }
  shelf.unneeded = std::min(shelf.unneeded, shelf.used.size());
  shelf.is_stocked.set(shelf.used.size() != 0 || !shelf.with_clean.empty());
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

// The stacks are first sorted by slab, so that one which is wholly unneeded takes a single call.
bool StackPool::trim(Shelf& shelf) noexcept {
  Slabs<&Slab::to_trim> touched;
  for (StackList batch; take_unneeded(shelf, batch);) {
    while (batch.size() > 0) {
      Stack& stack = batch.pop();
      if (!touched.contains(*stack.slab)) touched.push_back(*stack.slab);
      stack.slab->unneeded.push(stack);
    }
  }
  while (Slab* slab = touched.front()) {
    touched.remove(*slab);
    trim(shelf, *slab);
  }
  const std::lock_guard lock{lock_};
  return shelf.used.size() != 0;
}

// Once none is left, it begins the next count.
bool StackPool::take_unneeded(Shelf& shelf, StackList& into) noexcept {
  constexpr std::size_t most = 256;
  const std::lock_guard lock{lock_};
  shelf.used.move_to(into, std::min(shelf.unneeded, most));
  shelf.unneeded = into.size() != 0 ? shelf.unneeded - into.size() : shelf.used.size();
  return into.size() != 0;
}

void StackPool::trim(Shelf& shelf, Slab& slab) noexcept {
  std::unique_lock lock{lock_};
  if (slab.unneeded.size() + slab.clean.size() == slab.capacity) {
    if (slab.clean.size() != 0) shelf.with_clean.remove(slab);
    slabs_.remove(slab);
    lock.unlock();
    delete &slab;
    return;
  }
  lock.unlock();
  slab.release_unneeded();
  lock.lock();
  if (slab.clean.size() == 0) shelf.with_clean.push_back(slab);
  slab.unneeded.move_to(slab.clean, slab.capacity);
  shelf.is_stocked.set(true);
}

// A slab cannot go before it is cut up, and is forgotten here by then.
Stack& StackFactory::make(StackClass size, StackPool& pool) {
  Line& line = lines_[index(size)];
  if (line.slab == nullptr) line.slab = &pool.adopt(std::make_unique<Slab>(size, line.made));
  Stack& stack = line.slab->cut(pool, line.made);
  ++line.made;
  if (line.slab->is_cut_up()) line.slab = nullptr;
  return stack;
}

}  // namespace hearth::detail
