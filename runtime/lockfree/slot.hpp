// A place for one runnable item, which its owner fills and which anyone may empty.
//
// Whoever swaps the item out owns it. Thieves judge it by the offer stored beside it, and never
// touch an item that they have not won. An offer may be torn or belong to the slot's next item;
// that can only make a theft a little early or late. Pinning is exact, being part of the swapped
// word.
#pragma once

#include <atomic>
#include <bit>
#include <cstdint>
#include <optional>

#include "lockfree/memory.hpp"
#include "policy/steal.hpp"

namespace hearth::detail {

template <class T, class Memory = RealMemory>
class Slot {
 public:
  struct Sighting {
    T* item;
    policy::Offer offer;
  };

  [[nodiscard]] bool empty() const noexcept { return word_.load(std::memory_order_relaxed) == 0; }

  // Owner only, on an empty slot.
  void put(T& item, const policy::Offer& offer, bool pinned) noexcept {
    store(reinterpret_cast<Bits>(&item) | (pinned ? pinned_bit : 0), offer);
  }

  // Owner only.
  T* take() noexcept { return empty() ? nullptr : item_in(swap_out()); }

  // Owner only. Empties this slot into an empty one.
  void move_to(Slot& other) noexcept {
    if (!empty()) other.store(swap_out(), offer());
  }

  // What a thief could take.
  [[nodiscard]] std::optional<Sighting> peek() const noexcept {
    const Bits word = word_.load(std::memory_order_acquire);  // pairs with store(), for the offer
    if (word == 0 || (word & pinned_bit) != 0) return std::nullopt;
    return Sighting{item_in(word), offer()};
  }

  // The offer of the item that is here, or was last.
  [[nodiscard]] policy::Offer offer() const noexcept {
    return {due_.load(std::memory_order_relaxed),
            std::bit_cast<policy::Terms>(terms_.load(std::memory_order_relaxed))};
  }

  // Takes `item` if it is here and not pinned.
  bool try_take(T* item) noexcept {
    Bits expected = reinterpret_cast<Bits>(item);
    return word_.load(std::memory_order_relaxed) == expected &&
           word_.compare_exchange_strong(expected, 0, std::memory_order_acquire,  // with store()
                                         std::memory_order_relaxed);
  }

 private:
  using Bits = std::uintptr_t;

  static constexpr Bits pinned_bit = 1;

  static T* item_in(Bits word) noexcept {
    return reinterpret_cast<T*>(word & ~pinned_bit);  // NOLINT(performance-no-int-to-ptr)
  }

  void store(Bits word, const policy::Offer& offer) noexcept {
    due_.store(offer.due, std::memory_order_relaxed);
    terms_.store(std::bit_cast<std::uint64_t>(offer.terms), std::memory_order_relaxed);
    word_.store(word, std::memory_order_release);
  }

  // Relaxed, since the owner reads only what it wrote itself.
  Bits swap_out() noexcept { return word_.exchange(0, std::memory_order_relaxed); }

  Word<Bits, Memory> word_{0};
  Word<Instant, Memory> due_{Instant{}};
  Word<std::uint64_t, Memory> terms_{0};
};

}  // namespace hearth::detail
