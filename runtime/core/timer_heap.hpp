// Timers in the order of their times, and of their arrival among equals.
//
// Each lives on its own fiber's stack, so to visit one misses the cache and the TLB, and a tree of
// them slows as it grows. This is a heap in an array, whose changes visit no other timer. Most
// timers are erased before they fire, and that only marks their entries, to be swept in bulk.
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
    Timer* first = heap_.empty() ? nullptr : timers_[heap_.front().handle];
    if (spilled_.empty()) [[likely]] {
      return first;
    }
    return first == nullptr || *spilled_.begin() < *first ? &*spilled_.begin() : first;
  }

  void insert(Timer& timer) noexcept {
    if (free_.empty() && !make_room()) [[unlikely]] {
      spilled_.insert(timer);
      return;
    }
    timer.handle = free_.back();
    free_.pop_back();
    timers_[timer.handle] = &timer;
    heap_.push_back({timer.due(), timer.handle, arrivals_++});
    std::ranges::push_heap(heap_, is_later);
    ++live_;
  }

  void erase(Timer& timer) noexcept {
    if (timer.is_linked()) [[unlikely]] {
      spilled_.erase(spilled_.iterator_to(timer));
      return;
    }
    timers_[std::exchange(timer.handle, HeapHook::none)] = nullptr;
    --live_;
    // A long run of erased ones is cheaper to sweep.
    for (std::size_t left = 8 + (heap_.size() / 32); !heap_.empty() && is_erased(heap_.front());) {
      left-- == 0 ? sweep() : pop();
    }
    if (timers_.size() > room_always_kept && live_ <= timers_.size() / 8) [[unlikely]] {
      resize(timers_.size() / 2);
    }
  }

 private:
  static constexpr std::size_t least_room = 64;
  static constexpr std::size_t room_always_kept = 4096;

  struct Entry {
    Instant due;
    std::uint32_t handle;
    std::uint32_t arrival;  // it may wrap
  };

  static constexpr auto is_later = [](const Entry& one, const Entry& other) {
    return one.due != other.due ? one.due > other.due
                                : static_cast<std::int32_t>(one.arrival - other.arrival) > 0;
  };

  [[nodiscard]] bool is_erased(const Entry& entry) const noexcept {
    return timers_[entry.handle] == nullptr;
  }

  void pop() noexcept {
    free_.push_back(heap_.front().handle);
    std::ranges::pop_heap(heap_, is_later);
    heap_.pop_back();
  }

  void sweep() noexcept {
    std::erase_if(heap_, [this](const Entry& entry) {
      if (is_erased(entry)) free_.push_back(entry.handle);
      return is_erased(entry);
    });
    std::ranges::make_heap(heap_, is_later);
  }

  [[gnu::noinline]] bool make_room() noexcept {
    if (2 * live_ >= timers_.size()) return resize(std::max(2 * timers_.size(), least_room));
    sweep();
    return true;
  }

  // All three arrays get their whole room at once, so nothing else allocates. Only a timer whose
  // handle is too high for the new size is visited, and given another.
  [[gnu::noinline]] bool resize(std::size_t room) noexcept try {
    std::vector<Entry> heap;
    std::vector<std::uint32_t> free;
    heap.reserve(room);
    free.reserve(room);
    std::vector<Timer*> timers(room);
    sweep();
    heap.assign(heap_.begin(), heap_.end());
    std::copy_n(timers_.begin(), std::min(room, timers_.size()), timers.begin());
    for (auto handle = static_cast<std::uint32_t>(room); handle-- > 0;) {
      if (timers[handle] == nullptr) free.push_back(handle);
    }
    for (Entry& entry : heap) {
      if (entry.handle < room) continue;
      Timer* moved = timers[free.back()] = timers_[entry.handle];
      entry.handle = moved->handle = free.back();
      free.pop_back();
    }
    heap_.swap(heap);
    free_.swap(free);
    timers_.swap(timers);
    return true;
  } catch (const std::bad_alloc&) {
    return false;
  }

  std::vector<Entry> heap_;     // whose front has not been erased
  std::vector<Timer*> timers_;  // by handle, and null once erased
  std::vector<std::uint32_t> free_;
  std::size_t live_ = 0;
  std::uint32_t arrivals_ = 0;
  // Those for which there was no memory, since a wait must not fail for that.
  boost::intrusive::multiset<Timer, boost::intrusive::constant_time_size<false>> spilled_;
};

}  // namespace hearth::detail::core
