// Memory for fibers. Blocks come from operator new, since a Task may outlive its runtime, and are
// recycled through a cache on each worker. A depot carries batches from workers that mostly end
// fibers to those that mostly spawn them.
#pragma once

#include <array>
#include <cstddef>
#include <hearth/detail/spin_lock.hpp>
#include <mutex>
#include <new>
#include <utility>

#include "fiber/sanitizers.hpp"

namespace hearth::detail {

inline constexpr std::size_t block_bytes = 424;

class BlockBatch {
 public:
  static constexpr std::size_t capacity = 128;

  BlockBatch() = default;
  BlockBatch(const BlockBatch&) = delete;
  BlockBatch& operator=(const BlockBatch&) = delete;
  ~BlockBatch() { clear(); }

  [[nodiscard]] bool empty() const noexcept { return size_ == 0; }
  [[nodiscard]] bool full() const noexcept { return size_ == capacity; }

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

  void clear() noexcept {
    while (!empty()) ::operator delete(pop());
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
  // Fills an empty batch, if the depot has one.
  void withdraw(BlockBatch& batch) noexcept {
    const std::lock_guard lock{lock_};
    if (count_ > 0) batch.swap(batches_[--count_]);
  }

  // Empties a full batch, if the depot has room.
  void deposit(BlockBatch& batch) noexcept {
    const std::lock_guard lock{lock_};
    if (count_ < batches_.size()) batch.swap(batches_[count_++]);
  }

  // Frees its blocks, outside the lock.
  void clear() noexcept {
    for (std::size_t i = 0; i < batches_.size(); ++i) {
      BlockBatch batch;
      withdraw(batch);
    }
  }

 private:
  SpinLock lock_;
  std::size_t count_ = 0;
  std::array<BlockBatch, 128> batches_;  // 7 MiB at most
};

// With two batches, alternating calls at a batch's edge do not go to the depot each time.
class BlockCache {
 public:
  explicit BlockCache(BlockDepot& depot) noexcept : depot_{depot} {}

  void* acquire() {
    if (current_.empty()) [[unlikely]] {
      current_.swap(spare_);
      if (current_.empty()) depot_.withdraw(current_);
      if (current_.empty()) return ::operator new(block_bytes);
    }
    return current_.pop();
  }

  void release(void* block) noexcept {
    if (current_.full()) [[unlikely]] {
      if (spare_.full()) depot_.deposit(spare_);
      spare_.clear();
      current_.swap(spare_);
    }
    current_.push(block);
  }

 private:
  BlockDepot& depot_;
  BlockBatch current_;
  BlockBatch spare_;
};

}  // namespace hearth::detail
