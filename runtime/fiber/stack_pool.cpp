#include "fiber/stack_pool.hpp"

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

void StackPool::give_back(Stack& stack) noexcept {
  Pile<Stack> alone;
  alone.push(stack);
  depot(stack.size).deposit(alone);
}

Pile<Stack> StackPool::take_clean(StackClass size, std::size_t most) noexcept {
  Shelf& shelf = shelves_[index(size)];
  Pile<Stack> taken;
  if (!shelf.has_clean.get()) return taken;
  const std::lock_guard lock{lock_};
  if (Slab* slab = shelf.with_clean.front()) {
    slab->clean.move_to(taken, most);
    if (slab->clean.empty()) shelf.with_clean.remove(*slab);
  }
  shelf.has_clean.set(!shelf.with_clean.empty());
  return taken;
}

// The stacks are first sorted by slab, so that one which is wholly unneeded takes a single call.
bool StackPool::trim(const std::function<void()>& pause) noexcept {
  bool any_left = false;
  for (Shelf& shelf : shelves_) {
    Slabs<&Slab::to_trim> touched;
    shelf.used.trim([&](Pile<Stack> batch) {
      while (!batch.empty()) {
        Stack& stack = batch.pop();
        if (!touched.contains(*stack.slab)) touched.push_back(*stack.slab);
        stack.slab->unneeded.push(stack);
      }
      pause();
    });
    for (; !touched.empty(); pause()) {
      Slab& slab = *touched.front();
      touched.remove(slab);
      trim(shelf, slab);
    }
    any_left |= shelf.used.is_stocked();
  }
  return any_left;
}

void StackPool::trim(Shelf& shelf, Slab& slab) noexcept {
  std::unique_lock lock{lock_};
  if (slab.unneeded.size() + slab.clean.size() == slab.capacity) {
    if (!slab.clean.empty()) shelf.with_clean.remove(slab);
    slabs_.remove(slab);
    lock.unlock();
    delete &slab;
    return;
  }
  lock.unlock();
  slab.release_unneeded();
  lock.lock();
  if (slab.clean.empty()) shelf.with_clean.push_back(slab);
  slab.unneeded.move_to(slab.clean, slab.capacity);
  shelf.has_clean.set(true);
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

Pile<Stack> StackCache::make_batch(StackClass size) {
  Pile<Stack> made = pool_.take_clean(size, batch(size));
  if (made.empty()) made.push(factory_.make(size, pool_));
  return made;
}

}  // namespace hearth::detail
