// A worker's queue: first in, first out for its owner, and open to thieves at any position.
//
// Fibers differ in patience, so a thief must be able to pass over the front one. The usual
// work-stealing queues race for an index, and so give up only an end. Here the race is for a slot
// (see slot.hpp), and the indices belong to the owner, who skips the holes that thieves leave. No
// operation waits for another thread, and an item is lost or doubled only if a slot's swap is.
#pragma once

#include <algorithm>
#include <atomic>
#include <boost/align/aligned_allocator.hpp>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <new>
#include <utility>
#include <vector>

#include "lockfree/slot.hpp"
#include "os/cpu.hpp"

namespace hearth::detail {

template <class T, class Memory = RealMemory>
class RunQueue {
 public:
  using Position = std::size_t;

  explicit RunQueue(std::size_t capacity = 64)  // a power of two
      : owned_{std::make_unique<Ring>(capacity)}, ring_{owned_.get()} {}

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
    if (tail - head_.load(std::memory_order_relaxed) > owned_->mask && !make_room()) [[unlikely]] {
      return false;
    }
    add_kept(1);
    owned_->at(tail).put(item, offer, pinned);
    tail_.store(tail + 1, std::memory_order_release);  // pairs with offer_to()
    return true;
  }

  // Owner only.
  T* pop() noexcept {
    const Position tail = end();
    for (Position head = head_.load(std::memory_order_relaxed); head != tail;) {
      T* item = owned_->at(head).take();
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
    return ((position ^ head_.load(std::memory_order_relaxed)) & owned_->mask) == 0;
  }

  // Owner only. Takes `item` out of turn, if it is at `position` and not pinned.
  bool take_at(Position position, T* item) noexcept {
    if (!owned_->at(position).try_take(item)) return false;
    add_kept(-1);
    // Depth first, the front stays put while the back comes and goes, and would leave only holes.
    Position tail = end();
    const Position head = head_.load(std::memory_order_relaxed);
    if (((position ^ (tail - 1)) & owned_->mask) == 0) --tail;  // reading it back would stall
    while (tail != head && owned_->at(tail - 1).empty()) --tail;
    tail_.store(tail, std::memory_order_release);
    found_ = std::min(found_, tail);
    skip_holes();
    return true;
  }

  // Owner only, of a queue that is not empty: about when its front item fell due.
  [[nodiscard]] Instant front_due() const noexcept {
    return owned_->at(head_.load(std::memory_order_relaxed)).offer().due;
  }

  // Owner only. Whether `wanted` accepts any item's offer. It goes on from where the last call
  // stopped, so each item is passed over once, and `wanted` must not change.
  template <class Wanted>
  bool find(Wanted wanted) noexcept {
    for (found_ = std::max(found_, head_.load(std::memory_order_relaxed)); found_ < end();
         ++found_) {
      if (!owned_->at(found_).empty() && wanted(owned_->at(found_).offer())) return true;
    }
    return false;
  }

  // Owner only. Takes out of turn the item just found, unless a thief has.
  T* take_found() noexcept {
    T* item = owned_->at(found_).take();
    if (item != nullptr) add_kept(-1);
    return item;
  }

  // Shows a thief the offers of up to `depth` items from the front. Each that `wanted` accepts and
  // the thief wins is passed to `taken`, which returns whether to go on.
  template <class Wanted, class Taken>
  void offer_to(std::size_t depth, Wanted wanted, Taken taken) noexcept {
    // In this order, the ring holds every item before the tail that has not been taken since.
    const Position tail = tail_.load(std::memory_order_acquire);
    Ring& ring = *ring_.load(std::memory_order_acquire);  // pairs with make_room()
    const Position head = head_.load(std::memory_order_relaxed);
    const Position hint = ring.hollow_until.load(std::memory_order_relaxed);
    const std::size_t expected = std::min(depth, size());
    // The owner may have drawn its tail back past the hint, and pushed there. Items are then
    // missed.
    if (hint > head && scan(ring, {hint, tail}, depth, wanted, taken) >= expected) return;
    scan(ring, {head, tail}, depth, wanted, taken);
  }

 private:
  struct alignas(os::cache_span) Ring {
    explicit Ring(std::size_t capacity) : mask{capacity - 1}, slots(capacity) {}

    Slot<T, Memory>& at(Position position) noexcept { return slots[position & mask]; }

    std::size_t mask;
    std::vector<Slot<T, Memory>,
                boost::alignment::aligned_allocator<Slot<T, Memory>, os::cache_span>>
        slots;
    // Thieves have found every position before this empty. A stuck owner does not move the head,
    // and without this each theft would rescan the holes of all the earlier ones.
    Word<Position, Memory> hollow_until{0};
    std::unique_ptr<Ring> smaller;  // kept, since a thief may still be reading it
  };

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
    while (head != end() && owned_->at(head).empty()) ++head;
    head_.store(head, std::memory_order_relaxed);
    return head != before;
  }

  [[gnu::noinline]] bool make_room() noexcept {
    if (skip_holes()) return true;
    std::unique_ptr<Ring> larger;
    try {
      larger = std::make_unique<Ring>(2 * owned_->slots.size());
    } catch (const std::bad_alloc&) {
      return false;
    }
    for (Position at = head_.load(std::memory_order_relaxed); at != end(); ++at) {
      owned_->at(at).move_to(larger->at(at));
    }
    larger->smaller = std::move(owned_);
    owned_ = std::move(larger);
    ring_.store(owned_.get(), std::memory_order_release);
    return true;
  }

  std::unique_ptr<Ring> owned_;
  Word<Ring*, Memory> ring_;
  Word<Position, Memory> head_{0};
  Word<Position, Memory> tail_{0};
  Word<std::size_t, Memory> kept_{0};  // pushed, less those that the owner took
  Word<std::size_t, Memory> stolen_{0};
  Position found_ = 0;
};

}  // namespace hearth::detail
