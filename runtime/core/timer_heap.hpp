// Timers in the order of their times, and of their arrival among equals.
//
// Each lives on its own fiber's stack, so to visit one misses the cache and the TLB, and a tree of
// them slows as it grows. This is a four-way heap in an array, whose changes visit no other timer.
#pragma once

#include <algorithm>
#include <boost/intrusive/set.hpp>
#include <cstddef>
#include <cstdint>
#include <hearth/detail/time.hpp>
#include <limits>
#include <new>
#include <utility>
#include <vector>

namespace hearth::detail::core {

struct HeapHook : boost::intrusive::set_base_hook<> {
  static constexpr std::uint32_t none = std::numeric_limits<std::uint32_t>::max();

  std::uint32_t handle = none;
};

// A Timer is a HeapHook with due() and a matching operator<.
template <class Timer>
class TimerHeap {
 public:
  [[nodiscard]] static bool contains(const Timer& timer) noexcept {
    return timer.handle != HeapHook::none || timer.is_linked();
  }

  // Null if it is empty.
  [[nodiscard]] Timer* front() noexcept {
    Timer* first = heap_.empty() ? nullptr : places_[heap_.front().handle].timer;
    if (spilled_.empty()) [[likely]] {
      return first;
    }
    return first == nullptr || *spilled_.begin() < *first ? &*spilled_.begin() : first;
  }

  void insert(Timer& timer) noexcept {
    if (free_ == HeapHook::none && !resize(std::max(2 * places_.size(), least_room))) [[unlikely]] {
      spilled_.insert(timer);
      return;
    }
    timer.handle = std::exchange(free_, places_[free_].position);
    places_[timer.handle].timer = &timer;
    heap_.emplace_back();
    sift_up(heap_.size() - 1, {timer.due(), timer.handle, arrivals_++});
  }

  void erase(Timer& timer) noexcept {
    if (timer.is_linked()) [[unlikely]] {
      spilled_.erase(spilled_.iterator_to(timer));
      return;
    }
    const std::uint32_t handle = std::exchange(timer.handle, HeapHook::none);
    const std::size_t hole = std::exchange(places_[handle].position, free_);
    free_ = handle;
    const Entry last = heap_.back();
    heap_.pop_back();
    if (hole != heap_.size()) sift_up(sink_hole(hole, last), last);
    if (places_.size() > room_always_kept && heap_.size() <= places_.size() / 8) [[unlikely]] {
      resize(places_.size() / 2);
    }
  }

 private:
  static constexpr std::size_t ways = 4;
  static constexpr std::size_t least_room = 64;
  static constexpr std::size_t room_always_kept = 4096;

  struct Entry {
    bool operator<(const Entry& other) const noexcept {
      return due != other.due ? due < other.due
                              : static_cast<std::int32_t>(arrival - other.arrival) < 0;
    }

    Instant due;
    std::uint32_t handle = 0;
    std::uint32_t arrival = 0;  // it may wrap
  };

  struct Place {
    Timer* timer = nullptr;
    std::uint32_t position = 0;  // in the heap, or while it is free the next free handle
  };

  void put(std::size_t position, const Entry& entry) noexcept {
    heap_[position] = entry;
    places_[entry.handle].position = static_cast<std::uint32_t>(position);
  }

  void sift_up(std::size_t hole, const Entry& entry) noexcept {
    for (; hole != 0 && entry < heap_[(hole - 1) / ways]; hole = (hole - 1) / ways)
      put(hole, heap_[(hole - 1) / ways]);
    put(hole, entry);
  }

  // Moves it down past what comes before `entry`, and returns where it ends.
  std::size_t sink_hole(std::size_t hole, const Entry& entry) noexcept {
    for (std::size_t child = 0; (child = (hole * ways) + 1) < heap_.size();) {
      const Entry* least =
          std::min_element(&heap_[child], heap_.data() + std::min(child + ways, heap_.size()));
      if (entry < *least) break;
      put(hole, *least);
      hole = static_cast<std::size_t>(least - heap_.data());
    }
    return hole;
  }

  // Only a timer whose handle is too high for the new size is visited, and given another.
  [[gnu::noinline]] bool resize(std::size_t room) noexcept try {
    std::vector<Entry> heap;
    heap.reserve(room);
    std::vector<Place> places(room);
    heap.assign(heap_.begin(), heap_.end());
    for (const Entry& entry : heap) {
      if (entry.handle < room) places[entry.handle] = places_[entry.handle];
    }
    free_ = HeapHook::none;
    for (auto handle = static_cast<std::uint32_t>(room); handle-- > 0;) {
      if (places[handle].timer == nullptr) places[handle].position = std::exchange(free_, handle);
    }
    for (Entry& entry : heap) {
      if (entry.handle < room) continue;
      const Place moved = places_[entry.handle];
      entry.handle = moved.timer->handle = std::exchange(free_, places[free_].position);
      places[entry.handle] = moved;
    }
    heap_.swap(heap);
    places_.swap(places);
    return true;
  } catch (const std::bad_alloc&) {
    return false;
  }

  std::vector<Entry> heap_;
  std::vector<Place> places_;  // by handle
  std::uint32_t free_ = HeapHook::none;
  std::uint32_t arrivals_ = 0;
  // Those for which there was no memory, since a wait must not fail for that.
  boost::intrusive::multiset<Timer, boost::intrusive::constant_time_size<false>> spilled_;
};

}  // namespace hearth::detail::core
