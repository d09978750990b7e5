// Memory for fibers, which fiber/pool.hpp recycles.
//
// A Task may outlive its runtime, so no pool owns the memory: each page counts the blocks that are
// still in use or cached, and goes back to the system with the last. Left to the allocator, it
// would go back only by a walk of the program's whole heap, under locks that fibers need.
#pragma once

#include <cstddef>
#include <functional>
#include <new>

#include "fiber/pool.hpp"
#include "fiber/sanitizers.hpp"

namespace hearth::detail {

inline constexpr std::size_t block_bytes = 448;
inline constexpr std::size_t blocks_in_batch = 128;

// Gives a block up for good. Any thread may call it.
void retire_block(void* block) noexcept;

struct FreeBlock {
  void conceal() noexcept { sanitizers::poison(this, block_bytes); }
  void reveal() noexcept { sanitizers::unpoison(this, block_bytes); }

  FreeBlock* next = nullptr;
  Pile<FreeBlock> beneath;
};

class BlockPool {
 public:
  BlockPool() = default;
  BlockPool(const BlockPool&) = delete;
  BlockPool& operator=(const BlockPool&) = delete;
  ~BlockPool();

  // Retires the blocks that nobody has needed since the last call, and calls `pause` between
  // batches. Returns whether any are left.
  bool trim(const std::function<void()>& pause) noexcept;

  Depot<FreeBlock> depot;
};

class BlockCache {
 public:
  explicit BlockCache(BlockPool& pool) noexcept : depot_{pool.depot} {}
  BlockCache(const BlockCache&) = delete;
  BlockCache& operator=(const BlockCache&) = delete;
  ~BlockCache() { give_all_back(); }

  // Throws std::bad_alloc.
  void* acquire() { return &cache_.acquire(depot_, make_batch); }

  void release(void* block) noexcept {
    cache_.release(*::new (block) FreeBlock, depot_, blocks_in_batch);
  }

  void give_all_back() noexcept { cache_.give_all_back(depot_); }

 private:
  static Pile<FreeBlock> make_batch();

  Depot<FreeBlock>& depot_;
  Cache<FreeBlock> cache_;
};

}  // namespace hearth::detail
