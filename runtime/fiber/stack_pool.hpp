// Guarded, lazily committed stacks. Each worker makes its own and caches a few, so creating them
// takes no lock. A pool for each NUMA node holds the rest of those that are free.
#pragma once

#include <array>
#include <deque>
#include <hearth/detail/spin_lock.hpp>
#include <vector>

#include "fiber/stack.hpp"
#include "lockfree/memory.hpp"
#include "os/mapping.hpp"
#include "topology/ids.hpp"

namespace hearth::detail {

class StackPool {
 public:
  // Adds up to `most` stacks to `into`.
  void take(StackClass size, StackList& into, std::size_t most) noexcept;

  void give_back(StackClass size, StackList& from, std::size_t count) noexcept;

  // Gives the system back the memory of stacks that nobody has needed since the last call. Returns
  // whether any free stack still has memory.
  bool trim() noexcept;

 private:
  struct Shelf {
    StackList used;            // their pages are still resident
    StackList clean;           // theirs are not
    std::size_t unneeded = 0;  // the fewest in `used` since the last trim
    Hint<bool> is_stocked;
  };

  bool trim(Shelf& shelf) noexcept;

  SpinLock lock_;
  std::array<Shelf, stack_classes> shelves_;
};

// For one thread at a time. It owns the stacks that it makes, wherever they go.
class StackFactory {
 public:
  StackFactory() = default;
  StackFactory(const StackFactory&) = delete;
  StackFactory& operator=(const StackFactory&) = delete;
  ~StackFactory();

  // Throws std::system_error or std::bad_alloc.
  Stack& make(StackClass size, StackPool& pool);

 private:
  // The part of the newest mapping that has not been cut into stacks.
  struct Slab {
    std::byte* next = nullptr;
    std::size_t left = 0;
    std::size_t made = 0;  // of this size, in all
  };

  std::array<Slab, stack_classes> slabs_;
  std::deque<Stack> stacks_;
  std::vector<os::Mapping> mappings_;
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
