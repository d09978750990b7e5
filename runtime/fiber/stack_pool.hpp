// Guarded, lazily committed stacks: a pool for each NUMA node, and a cache for each worker.
#pragma once

#include <array>
#include <atomic>
#include <deque>
#include <hearth/detail/time.hpp>
#include <mutex>
#include <vector>

#include "fiber/stack.hpp"
#include "os/mapping.hpp"
#include "topology/ids.hpp"

namespace hearth::detail {

class StackPool {
 public:
  StackPool() = default;
  StackPool(const StackPool&) = delete;
  StackPool& operator=(const StackPool&) = delete;
  ~StackPool();

  // Adds between 1 and `most` stacks to `into`. Throws std::system_error or std::bad_alloc.
  void take(StackClass size, StackList& into, std::size_t most);

  void give_back(StackClass size, StackList& from, std::size_t count) noexcept;

  // When trim() next has something to do.
  [[nodiscard]] Instant trim_due() const noexcept {
    return trim_due_.load(std::memory_order_relaxed);
  }

  // Gives the system back the memory of stacks that nobody has needed for a second, a batch a call.
  // Returns whether that ended a burst of fibers.
  bool trim(Instant now) noexcept;

 private:
  struct Shelf {
    StackList used;            // their pages are still resident
    StackList clean;           // theirs are not
    std::size_t unneeded = 0;  // the fewest in `used` during this period
    std::size_t to_trim = 0;
    std::byte* slab = nullptr;  // the part of the newest mapping not yet cut into stacks
    std::size_t left_in_slab = 0;
    std::size_t total = 0;
  };

  Stack& carve(StackClass size);
  bool trim_shelf(Shelf& shelf, std::unique_lock<std::mutex>& lock) noexcept;

  std::mutex mutex_;
  std::array<Shelf, stack_classes> shelves_;
  std::deque<Stack> stacks_;
  std::vector<os::Mapping> slabs_;
  std::atomic<Instant> trim_due_{never};
  Instant period_ends_{};
  std::size_t trimmed_ = 0;  // in this period
};

class StackCache {
 public:
  explicit StackCache(StackPool& pool) noexcept : pool_{pool} {}

  [[nodiscard]] StackPool& pool() const noexcept { return pool_; }

  // Throws as StackPool::take() does.
  Stack& acquire(StackClass size) {
    StackList& cached = cached_[index(size)];
    if (cached.size() == 0) pool_.take(size, cached, batch(size));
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
    return bytes_of(size) <= std::size_t{1} << 20U ? 16 : 1;
  }

  StackPool& pool_;
  std::array<StackList, stack_classes> cached_;
};

}  // namespace hearth::detail
