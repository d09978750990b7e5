// Memory for fibers, recycled through a cache on each worker. A depot carries batches from workers
// that mostly end fibers to those that mostly spawn them.
//
// A Task may outlive its runtime, so no pool owns the memory: each page counts the blocks that are
// still in use or cached, and goes back to the system with the last. Left to the allocator, it
// would go back only by a walk of the program's whole heap, under locks that fibers need.
#pragma once

#include <cstddef>
#include <hearth/detail/spin_lock.hpp>
#include <new>
#include <utility>

#include "fiber/sanitizers.hpp"

namespace hearth::detail {

inline constexpr std::size_t block_bytes = 448;

// Gives a block up for good. Any thread may call it.
void retire_block(void* block) noexcept;

class BlockBatch {
 public:
  static constexpr std::size_t capacity = 128;

  BlockBatch() = default;
  BlockBatch(const BlockBatch&) = delete;
  BlockBatch& operator=(const BlockBatch&) = delete;
  ~BlockBatch() {
    while (!empty()) retire_block(pop());
  }

  [[nodiscard]] bool empty() const noexcept { return size_ == 0; }
  [[nodiscard]] bool full() const noexcept { return size_ == capacity; }

  // For an empty batch. Throws std::bad_alloc.
  void fill_with_new();

  void push(void* block) noexcept {
    top_ = ::new (block) Free{top_};
    ++size_;
    sanitizers::poison(block, block_bytes);
  }

  void* pop() noexcept {
    sanitizers::unpoison(top_, block_bytes);
    --size_;
    return std::exchange(top_, top_->next);
  }

  void swap(BlockBatch& other) noexcept {
    std::swap(top_, other.top_);
    std::swap(size_, other.size_);
  }

 private:
  struct Free {
    Free* next;
  };

  Free* top_ = nullptr;
  std::size_t size_ = 0;
};

class BlockDepot {
 public:
  BlockDepot() = default;
  BlockDepot(const BlockDepot&) = delete;
  BlockDepot& operator=(const BlockDepot&) = delete;
  ~BlockDepot();

  // Fills an empty batch, if the depot has one.
  void withdraw(BlockBatch& batch) noexcept;

  // Empties a batch that is not empty.
  void deposit(BlockBatch& batch) noexcept;

  // Retires the blocks that nobody has needed since the last call. Returns whether any are left.
  bool trim() noexcept;

 private:
  // Lives in one of its own blocks.
  struct Deposit {
    BlockBatch rest;
    Deposit* next = nullptr;
  };

  SpinLock lock_;
  Deposit* top_ = nullptr;
  std::size_t size_ = 0;
  std::size_t unneeded_ = 0;  // the least size since the last trim
};

// With two batches, alternating calls at a batch's edge do not go to the depot each time.
class BlockCache {
 public:
  explicit BlockCache(BlockDepot& depot) noexcept : depot_{depot} {}

  void* acquire() {
    if (current_.empty()) [[unlikely]] {
      current_.swap(spare_);
      if (current_.empty()) depot_.withdraw(current_);
      if (current_.empty()) current_.fill_with_new();
    }
    return current_.pop();
  }

  void release(void* block) noexcept {
    if (current_.full()) [[unlikely]] {
      if (!spare_.empty()) depot_.deposit(spare_);
      current_.swap(spare_);
    }
    current_.push(block);
  }

  void give_all_back() noexcept {
    for (BlockBatch* batch : {&current_, &spare_}) {
      if (!batch->empty()) depot_.deposit(*batch);
    }
  }

 private:
  BlockDepot& depot_;
  BlockBatch current_;
  BlockBatch spare_;
};

}  // namespace hearth::detail
