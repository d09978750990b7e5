// The storage of a RunQueue: a ring of slots, which its owner may replace while thieves read it.
//
// Small rings last as long as the queue, so a thief just reads one. The large ones of a burst must
// go again, so thieves count themselves in and out of those, and the owner frees them at zero.
#pragma once

#include <atomic>
#include <boost/align/aligned_allocator.hpp>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "lockfree/slot.hpp"
#include "os/cpu.hpp"

namespace hearth::detail {

template <class T, class Memory>
struct alignas(os::cache_span) SlotRing {
  explicit SlotRing(std::size_t capacity) : mask{capacity - 1}, slots(capacity) {}

  Slot<T, Memory>& at(std::size_t position) noexcept { return slots[position & mask]; }

  std::size_t mask;
  std::vector<Slot<T, Memory>, boost::alignment::aligned_allocator<Slot<T, Memory>, os::cache_span>>
      slots;
  // Thieves have found every position before this empty. A stuck owner does not move the head,
  // and without this each theft would rescan the holes of all the earlier ones.
  Word<std::size_t, Memory> hollow_until{0};
  std::unique_ptr<SlotRing> earlier;  // kept, since a thief may still be reading it
};

template <class T, class Memory>
class Rings {
 public:
  using Ring = SlotRing<T, Memory>;

  // Powers of two, in order.
  Rings(std::size_t first, std::size_t most_lasting)
      : store_{std::make_unique<Store>(most_lasting, std::make_unique<Ring>(first))},
        own_{store_->lasting.get()},
        shown_{reinterpret_cast<std::uintptr_t>(own_)} {}

  // For the owner, as is all but visit().
  [[nodiscard]] Ring& own() const noexcept { return *own_; }
  [[nodiscard]] bool has_any_large() const noexcept { return store_->has_any_large; }
  [[nodiscard]] std::size_t most_lasting() const noexcept { return store_->most_lasting; }

  // Calls `use` with the ring, which stays valid meanwhile.
  template <class Use>
  void visit(Use use) noexcept {
    const std::uintptr_t seen = shown_.load(std::memory_order_acquire);  // pairs with replace()
    const bool is_counted = (seen & large) != 0;
    if (is_counted) store_->visitors.fetch_add(1);
    use(ring_in(is_counted ? shown_.load() : seen));
    if (is_counted) store_->visitors.fetch_sub(1, std::memory_order_release);
  }

  // Calls `move(from, to)`, and makes `to` the ring. Throws std::bad_alloc before that.
  template <class Move>
  void replace(std::size_t capacity, Move move) {
    Store& store = *store_;
    std::unique_ptr<Ring> made;
    if (capacity != store.lasting->slots.size()) made = std::make_unique<Ring>(capacity);
    Ring& next = made ? *made : *store.lasting;
    move(*std::exchange(own_, &next), next);
    if (store.large) push(store.retired, std::move(store.large));
    const bool is_large = capacity > store.most_lasting;
    if (made) push(is_large ? store.large : store.lasting, std::move(made));
    shown_.store(reinterpret_cast<std::uintptr_t>(&next) | (is_large ? large : 0));
    free_retired();
  }

  // A thief that counts itself in after this load finds the present ring.
  void free_retired() noexcept {
    Store& store = *store_;
    if (store.retired && store.visitors.load() == 0) store.retired.reset();
    store.has_any_large = store.large || store.retired;
  }

 private:
  static constexpr std::uintptr_t large = 1;

  struct Store {
    Store(std::size_t limit, std::unique_ptr<Ring> first) noexcept
        : most_lasting{limit}, lasting{std::move(first)} {}

    std::size_t most_lasting;
    std::unique_ptr<Ring> lasting;  // the largest so far
    std::unique_ptr<Ring> large;    // if the present ring is
    std::unique_ptr<Ring> retired;
    bool has_any_large = false;
    Word<unsigned, Memory> visitors{0};
  };

  static Ring& ring_in(std::uintptr_t word) noexcept {
    return *reinterpret_cast<Ring*>(word & ~large);  // NOLINT(performance-no-int-to-ptr)
  }

  static void push(std::unique_ptr<Ring>& list, std::unique_ptr<Ring> ring) noexcept {
    ring->earlier = std::move(list);
    list = std::move(ring);
  }

  std::unique_ptr<Store> store_;
  Ring* own_;
  Word<std::uintptr_t, Memory> shown_;
};

}  // namespace hearth::detail
