// Guarded, lazily committed stacks. Each worker makes its own and caches a few. A pool for each
// NUMA node owns their slabs, and holds the rest of those that are free.
#pragma once

#include <array>
#include <hearth/detail/list.hpp>
#include <hearth/detail/spin_lock.hpp>
#include <memory>

#include "fiber/slab.hpp"
#include "fiber/stack.hpp"
#include "lockfree/memory.hpp"
#include "topology/ids.hpp"

namespace hearth::detail {

class StackPool {
 public:
  StackPool() = default;
  StackPool(const StackPool&) = delete;
  StackPool& operator=(const StackPool&) = delete;
  ~StackPool();

  Slab& adopt(std::unique_ptr<Slab> slab) noexcept;

  // Adds up to `most` stacks to `into`.
  void take(StackClass size, StackList& into, std::size_t most) noexcept;

  void give_back(StackClass size, StackList& from, std::size_t count) noexcept;

  // Gives the system back the memory of stacks that nobody has needed since the last call, and the
  // address space of slabs that hold no others. Returns whether any free stack still has memory.
  // For one thread.
  bool trim() noexcept;

 private:
  template <ListLink<Slab> Slab::* link>
  struct Through {
    static ListLink<Slab>& of(Slab& slab) noexcept { return slab.*link; }
  };

  template <ListLink<Slab> Slab::* link>
  using Slabs = List<Slab, Through<link>>;

  struct Shelf {
    StackList used;            // their pages are still resident
    std::size_t unneeded = 0;  // the fewest in `used` since the last trim
    Slabs<&Slab::stocked> with_clean;
    Hint<bool> is_stocked;
  };

  bool trim(Shelf& shelf) noexcept;
  bool take_unneeded(Shelf& shelf, StackList& into) noexcept;
  void trim(Shelf& shelf, Slab& slab) noexcept;

  SpinLock lock_;
  std::array<Shelf, stack_classes> shelves_;
  Slabs<&Slab::owned> slabs_;
};

// For one thread at a time, and one pool.
class StackFactory {
 public:
  // Throws std::system_error or std::bad_alloc.
  Stack& make(StackClass size, StackPool& pool);

 private:
  struct Line {
    Slab* slab = nullptr;  // that is being cut
    std::size_t made = 0;
  };

  std::array<Line, stack_classes> lines_;
};

class StackCache {
 public:
  StackCache(StackPool& pool, StackFactory& factory) noexcept : pool_{pool}, factory_{factory} {}

  [[nodiscard]] StackPool& pool() const noexcept { return pool_; }

  // Throws as StackFactory::make() does.
  Stack& acquire(StackClass size) {
    StackList& cached = cached_[index(size)];
    if (cached.size() == 0) [[unlikely]] {
      pool_.take(size, cached, batch(size));
      if (cached.size() == 0) cached.push(factory_.make(size, pool_));
    }
    return cached.pop();
  }

  Stack* try_acquire(StackClass size) noexcept {
    try {
      return &acquire(size);
    } catch (...) {
      return nullptr;
    }
  }

  void release(Stack& stack) noexcept {
    if (stack.pool != &pool_) [[unlikely]] {
      StackList foreign;
      foreign.push(stack);
      stack.pool->give_back(stack.size, foreign, 1);
      return;
    }
    StackList& cached = cached_[index(stack.size)];
    cached.push(stack);
    if (cached.size() > 2 * batch(stack.size))
      pool_.give_back(stack.size, cached, batch(stack.size));
  }

  void give_all_back() noexcept {
    for (unsigned size = 0; size < stack_classes; ++size) {
      if (StackList& cached = cached_[size]; cached.size() != 0)
        pool_.give_back(static_cast<StackClass>(size), cached, cached.size());
    }
  }

 private:
  // A cache is never trimmed, so it keeps few large stacks.
  static constexpr std::size_t batch(StackClass size) noexcept {
    constexpr StackClass one_mebibyte{6};
    static_assert(bytes_of(one_mebibyte) == 1U << 20U);
    return size <= one_mebibyte ? 16 : 1;
  }

  StackPool& pool_;
  StackFactory& factory_;
  std::array<StackList, stack_classes> cached_;
};

}  // namespace hearth::detail
