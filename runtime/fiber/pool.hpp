// How fibers' blocks and stacks are recycled. Each worker caches a few, and a depot carries batches
// from workers that mostly end fibers to those that mostly spawn them. What has lain in the depot
// for a whole period of trimming is unneeded.
#pragma once

#include <algorithm>
#include <cstddef>
#include <hearth/detail/spin_lock.hpp>
#include <mutex>
#include <utility>

#include "lockfree/memory.hpp"

namespace hearth::detail {

// Free items, of which the latest comes off first. An Item has a pointer `next`, a Pile `beneath`,
// and conceal() and reveal(), which tell a sanitizer whether it is free.
template <class Item>
class Pile {
 public:
  [[nodiscard]] std::size_t size() const noexcept { return size_; }
  [[nodiscard]] bool empty() const noexcept { return size_ == 0; }

  void push(Item& item) noexcept {
    item.next = std::exchange(top_, &item);
    ++size_;
    item.conceal();
  }

  Item& pop() noexcept {
    top_->reveal();
    --size_;
    return *std::exchange(top_, top_->next);
  }

  void move_to(Pile& other, std::size_t most) noexcept {
    for (; most > 0 && !empty(); --most) other.push(pop());
  }

 private:
  Item* top_ = nullptr;
  std::size_t size_ = 0;
};

// For any thread. A batch is kept in its own top item.
template <class Item>
class Depot {
 public:
  [[nodiscard]] bool is_stocked() const noexcept { return is_stocked_.get(); }

  void deposit(Pile<Item> batch) noexcept {
    if (batch.empty()) return;
    Item& top = batch.pop();
    top.beneath = batch;
    const std::lock_guard lock{lock_};
    batches_.push(top);
    is_stocked_.set(true);
  }

  // An empty pile if it has none.
  Pile<Item> withdraw() noexcept {
    if (!is_stocked()) return {};
    const std::lock_guard lock{lock_};
    return take();
  }

  // Passes to `retire` each batch that nobody has needed since the last call. For one thread.
  template <class Retire>
  void trim(Retire retire) noexcept {
    std::unique_lock lock{lock_};
    for (; unneeded_ != 0; lock.lock()) {
      --unneeded_;
      const Pile<Item> batch = take();
      lock.unlock();
      retire(batch);
    }
    unneeded_ = batches_.size();
  }

 private:
  Pile<Item> take() noexcept {
    if (batches_.empty()) return {};
    Item& top = batches_.pop();
    unneeded_ = std::min(unneeded_, batches_.size());
    is_stocked_.set(!batches_.empty());
    Pile<Item> batch = top.beneath;
    batch.push(top);
    return batch;
  }

  SpinLock lock_;
  Pile<Item> batches_;
  std::size_t unneeded_ = 0;  // the fewest batches since the last trim
  Hint<bool> is_stocked_;
};

// One worker's. With two batches, alternating calls at a batch's edge do not go to the depot.
template <class Item>
class Cache {
 public:
  // `make` returns a pile that is not empty, or throws.
  template <class Make>
  Item& acquire(Depot<Item>& depot, Make make) {
    if (current_.empty()) [[unlikely]] {
      current_ = spare_.empty() ? depot.withdraw() : std::exchange(spare_, {});
      if (current_.empty()) current_ = make();
    }
    return current_.pop();
  }

  void release(Item& item, Depot<Item>& depot, std::size_t batch) noexcept {
    if (current_.size() >= batch) [[unlikely]] {
      depot.deposit(std::exchange(spare_, std::exchange(current_, {})));
    }
    current_.push(item);
  }

  void give_all_back(Depot<Item>& depot) noexcept {
    depot.deposit(std::exchange(spare_, {}));
    depot.deposit(std::exchange(current_, {}));
  }

 private:
  Pile<Item> current_;
  Pile<Item> spare_;
};

}  // namespace hearth::detail
