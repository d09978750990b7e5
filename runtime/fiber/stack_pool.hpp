// Guarded, lazily committed stacks. Each worker makes its own and caches a few. A pool for each
// NUMA node owns their slabs, and holds the rest of those that are free.
#pragma once

#include <array>
#include <functional>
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

  // Of those whose pages are still resident.
  Depot<Stack>& depot(StackClass size) noexcept { return shelves_[index(size)].used; }

  void give_back(Stack& stack) noexcept;

  // Up to `most` of those that have been trimmed.
  Pile<Stack> take_clean(StackClass size, std::size_t most) noexcept;

  // Gives the system back the memory of stacks that nobody has needed since the last call, and the
  // address space of slabs that hold no others. Returns whether any free stack still has memory.
  // For one thread, which calls `pause` between slabs.
  bool trim(const std::function<void()>& pause) noexcept;

 private:
  template <ListLink<Slab> Slab::* link>
  struct Through {
    static ListLink<Slab>& of(Slab& slab) noexcept { return slab.*link; }
  };

  template <ListLink<Slab> Slab::* link>
  using Slabs = List<Slab, Through<link>>;

  struct Shelf {
    Depot<Stack> used;
    Slabs<&Slab::stocked> with_clean;
    Hint<bool> has_clean;
  };

  void trim(Shelf& shelf, Slab& slab) noexcept;

  SpinLock lock_;  // for the slabs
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
  StackCache(const StackCache&) = delete;
  StackCache& operator=(const StackCache&) = delete;
  ~StackCache() { give_all_back(); }

  [[nodiscard]] StackPool& pool() const noexcept { return pool_; }

  // Throws as StackFactory::make() does.
  Stack& acquire(StackClass size) {
    return cached_[index(size)].acquire(pool_.depot(size), [&] { return make_batch(size); });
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
      return stack.pool->give_back(stack);
    }
    cached_[index(stack.size)].release(stack, pool_.depot(stack.size), batch(stack.size));
  }

  void give_all_back() noexcept {
    for (std::uint8_t size = 0; size < stack_classes; ++size)
      cached_[size].give_all_back(pool_.depot(StackClass{size}));
  }

 private:
  // A cache is never trimmed, so it keeps few large stacks.
  static constexpr std::size_t batch(StackClass size) noexcept {
    constexpr StackClass one_mebibyte{6};
    static_assert(bytes_of(one_mebibyte) == 1U << 20U);
    return size <= one_mebibyte ? 16 : 1;
  }

  Pile<Stack> make_batch(StackClass size);

  StackPool& pool_;
  StackFactory& factory_;
  std::array<Cache<Stack>, stack_classes> cached_;
};

}  // namespace hearth::detail
