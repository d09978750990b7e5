// A worker's queue: first in, first out for its owner, and open to thieves at any position.
//
// Fibers differ in patience, so a thief must be able to pass over the front one. The usual
// work-stealing queues race for an index, and so give up only an end. Here the race is for a slot
// (see slot.hpp), and the indices belong to the owner, who skips the holes that thieves leave. No
// operation waits for another thread, and an item is lost or doubled only if a slot's swap is.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <new>
#include <optional>
#include <utility>

#include "lockfree/rings.hpp"

namespace hearth::detail {

template <class T, class Memory = RealMemory>
class RunQueue {
 public:
  using Position = std::size_t;

  explicit RunQueue(std::size_t capacity = 64, std::size_t always_kept = 4096)  // powers of two
      : rings_{capacity, always_kept} {}

  // Exact for the owner but for thefts under way; an estimate for others.
  [[nodiscard]] std::size_t size() const noexcept {
    const std::size_t stolen = stolen_.load(std::memory_order_relaxed);
    const std::size_t kept = kept_.load(std::memory_order_relaxed);
    return kept > stolen ? kept - stolen : 0;
  }

  // Owner only: where the next pop will look, and where the next push will land.
  [[nodiscard]] Position front() const noexcept { return head_.load(std::memory_order_relaxed); }
  [[nodiscard]] Position end() const noexcept { return tail_.load(std::memory_order_relaxed); }

  // Owner only. Fails only if the queue must grow and memory has run out.
  [[gnu::always_inline]] bool push(T& item, const policy::Offer& offer, bool pinned) noexcept {
    const Position tail = end();
    if (tail - head_.load(std::memory_order_relaxed) > rings_.own().mask && !make_room())
        [[unlikely]] {
      return false;
    }
    // take_at() may have drawn the tail back past where a search stopped.
    for (const policy::Mark mark : {policy::Mark::serves_event, policy::Mark::is_warm}) {
      if (offer.terms.has(mark)) found_[index(mark)] = std::min(found_[index(mark)], tail);
    }
    add_kept(1);
    rings_.own().at(tail).put(item, offer, pinned);
    tail_.store(tail + 1, std::memory_order_release);  // pairs with offer_to()
    return true;
  }

  // Owner only.
  T* pop() noexcept {
    const Position tail = end();
    for (Position head = head_.load(std::memory_order_relaxed); head != tail;) {
      T* item = rings_.own().at(head).take();
      head_.store(++head, std::memory_order_relaxed);
      if (item != nullptr) {
        add_kept(-1);
        return item;
      }
    }
    return nullptr;
  }

  // Owner only.
  [[nodiscard]] bool is_front(Position position) const noexcept {
    return ((position ^ head_.load(std::memory_order_relaxed)) & rings_.own().mask) == 0;
  }

  // Owner only. Takes `item` out of turn, if it is at `position` and not pinned.
  bool take_at(Position position, T* item) noexcept {
    if (!rings_.own().at(position).try_take(item)) return false;
    add_kept(-1);
    // Depth first, the front stays put while the back comes and goes, and would leave only holes.
    Position tail = end();
    const Position head = head_.load(std::memory_order_relaxed);
    if (((position ^ (tail - 1)) & rings_.own().mask) == 0) --tail;  // reading it back would stall
    while (tail != head && rings_.own().at(tail - 1).empty()) --tail;
    tail_.store(tail, std::memory_order_release);
    skip_holes();
    return true;
  }

  // Owner only, of a queue that is not empty: about when its front item fell due.
  [[nodiscard]] Instant front_due() const noexcept {
    return rings_.own().at(head_.load(std::memory_order_relaxed)).offer().due;
  }

  // Owner only: about when the first item with that mark fell due, if there is one.
  std::optional<Instant> first_due(policy::Mark mark) noexcept {
    const auto* slot = find(mark);
    return slot != nullptr ? std::optional{slot->offer().due} : std::nullopt;
  }

  // Owner only. Takes that item out of turn.
  T* take_first(policy::Mark mark) noexcept {
    while (auto* slot = find(mark)) {
      if (T* item = slot->take()) {
        add_kept(-1);
        return item;
      }
    }
    return nullptr;
  }

  // Shows a thief the offers of up to `depth` items from the front. Each that `wanted` accepts and
  // the thief wins is passed to `taken`, which returns whether to go on.
  template <class Wanted, class Taken>
  void offer_to(std::size_t depth, Wanted wanted, Taken taken) noexcept {
    // In this order, the ring holds every item before the tail that has not been taken since.
    const Position tail = tail_.load(std::memory_order_acquire);
    rings_.visit([&](Ring& ring) {
      const Position head = head_.load(std::memory_order_relaxed);
      const Position hint = ring.hollow_until.load(std::memory_order_relaxed);
      const std::size_t expected = std::min(depth, size());
      // The owner may have drawn its tail back past the hint, and pushed there. Items are then
      // missed.
      if (hint > head && scan(ring, {hint, tail}, depth, wanted, taken) >= expected) return;
      scan(ring, {head, tail}, depth, wanted, taken);
    });
  }

  // Owner only. Gives back the room of a burst, once that is mostly empty.
  void shrink() noexcept {
    if (!rings_.has_any_large()) return;
    skip_holes();
    const std::size_t fitting =
        std::max(std::bit_ceil(2 * (end() - front())), rings_.most_lasting());
    if (const std::size_t capacity = rings_.own().slots.size();
        capacity > fitting && end() - front() <= capacity / 8) {
      resize(fitting);
    }
    rings_.free_retired();
  }

 private:
  using Ring = SlotRing<T, Memory>;

  // It goes on from where the last search for this mark stopped, so each item is passed over once.
  Slot<T, Memory>* find(policy::Mark mark) noexcept {
    Position& at = found_[index(mark)];
    for (at = std::max(at, front()); at < end(); ++at) {
      auto& slot = rings_.own().at(at);
      if (!slot.empty() && slot.offer().terms.has(mark)) return &slot;
    }
    return nullptr;
  }

  // Returns how many items it met, or the most that there can be if `taken` stopped it.
  template <class Wanted, class Taken>
  std::size_t scan(Ring& ring, std::pair<Position, Position> range, std::size_t depth,
                   Wanted& wanted, Taken& taken) noexcept {
    Position hollow = range.first;
    std::size_t met = 0;
    std::size_t won = 0;
    for (Position at = range.first; at < range.second && met < depth; ++at) {
      auto& slot = ring.at(at);
      if (!slot.empty()) ++met;
      if (const auto seen = slot.peek(); seen && wanted(seen->offer) && slot.try_take(seen->item)) {
        ++won;
        if (!taken(*seen->item)) met = SIZE_MAX;
      }
      if (hollow == at && slot.empty()) ++hollow;
    }
    if (won != 0) stolen_.fetch_add(won, std::memory_order_relaxed);
    if (hollow != ring.hollow_until.load(std::memory_order_relaxed)) {
      ring.hollow_until.store(hollow, std::memory_order_relaxed);
    }
    return met;
  }

  void add_kept(int change) noexcept {
    kept_.store(kept_.load(std::memory_order_relaxed) + static_cast<std::size_t>(change),
                std::memory_order_relaxed);
  }

  // Returns whether there were any.
  bool skip_holes() noexcept {
    const Position before = head_.load(std::memory_order_relaxed);
    Position head = before;
    while (head != end() && rings_.own().at(head).empty()) ++head;
    head_.store(head, std::memory_order_relaxed);
    return head != before;
  }

  [[gnu::noinline]] bool make_room() noexcept {
    return skip_holes() || resize(2 * rings_.own().slots.size());
  }

  bool resize(std::size_t capacity) noexcept try {
    rings_.replace(capacity, [this](Ring& from, Ring& to) {
      for (Position at = front(); at != end(); ++at) from.at(at).move_to(to.at(at));
    });
    return true;
  } catch (const std::bad_alloc&) {
    return false;
  }

  Rings<T, Memory> rings_;
  Word<Position, Memory> head_{0};
  Word<Position, Memory> tail_{0};
  Word<std::size_t, Memory> kept_{0};  // pushed, less those that the owner took
  Word<std::size_t, Memory> stolen_{0};
  std::array<Position, policy::mark_count> found_{};
};

}  // namespace hearth::detail
