// Items sent to a worker by other threads: a stack that anyone may push to or empty.
//
// Taking everything at once leaves no room for ABA. The operations are sequentially consistent
// because they are one half of the handshake in park_gate.hpp.
#pragma once

#include <atomic>
#include <hearth/detail/time.hpp>

#include "lockfree/memory.hpp"

namespace hearth::detail {

// T links through a member `T* next_in_inbox`.
template <class T, class Memory = RealMemory>
class Inbox {
 public:
  [[nodiscard]] bool empty() const noexcept { return top_.load() == nullptr; }

  // No later than the earliest time at which a thief may take one of the items.
  [[nodiscard]] Instant stealable_at() const noexcept { return stealable_at_.load(); }

  void push(T& item, Instant stealable_at) noexcept {
    item.next_in_inbox = top_.load(std::memory_order_relaxed);
    while (!top_.compare_exchange_weak(item.next_in_inbox, &item)) {
    }
    // Lowered after the push and raised before the take, so it is never too late for an item.
    Instant seen = stealable_at_.load();
    while (stealable_at < seen && !stealable_at_.compare_exchange_weak(seen, stealable_at)) {
    }
  }

  // Passes every item to `take`, oldest first.
  template <class Take>
  void drain(Take take) noexcept {
    if (stealable_at_.load() != never) stealable_at_.store(never);
    T* oldest = nullptr;
    for (T* item = top_.exchange(nullptr); item != nullptr;) {
      T* older = item->next_in_inbox;
      item->next_in_inbox = oldest;
      oldest = item;
      item = older;
    }
    while (oldest != nullptr) {
      T& item = *oldest;
      oldest = item.next_in_inbox;
      take(item);
    }
  }

 private:
  Word<T*, Memory> top_{nullptr};
  Word<Instant, Memory> stealable_at_{never};
};

}  // namespace hearth::detail
