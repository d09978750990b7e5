/// @file
/// A mutex that its holder may lock again.
#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <hearth/mutex.hpp>

namespace hearth {

/// As `std::recursive_timed_mutex`, and otherwise as Mutex. Its holder is one fiber or one plain
/// thread: neither the fibers that it spawns nor its blocking() calls share the hold.
class RecursiveMutex {
 public:
  /// Waits for the lock, unless the caller holds it.
  void lock() noexcept {
    enter([this] {
      mutex_.lock();
      return true;
    });
  }

  /// The same, if that needs no wait.
  [[nodiscard]] bool try_lock() noexcept {
    return enter([this] { return mutex_.try_lock(); });
  }

  /// The same, for up to `span`. Also gives up on the caller's deadline or cancellation.
  template <class Rep, class Period>
  [[nodiscard]] bool try_lock_for(std::chrono::duration<Rep, Period> span) noexcept {
    return enter([&] { return mutex_.try_lock_for(span); });
  }

  /// The same, until `time`.
  template <class Clock, class Span>
  [[nodiscard]] bool try_lock_until(std::chrono::time_point<Clock, Span> time) noexcept {
    return enter([&] { return mutex_.try_lock_until(time); });
  }

  /// Undoes one of the caller's locks.
  void unlock() noexcept {
    if (--depth_ != 0) return;
    holder_.store(nullptr, std::memory_order_relaxed);
    mutex_.unlock();
  }

 private:
  // Only the caller can have written its own name, so no ordering is needed to read it.
  template <class Acquire>
  bool enter(Acquire acquire) noexcept {
    const detail::Context* caller = &detail::current_context();
    if (holder_.load(std::memory_order_relaxed) != caller) {
      if (!acquire()) return false;
      holder_.store(caller, std::memory_order_relaxed);
    }
    ++depth_;
    return true;
  }

  Mutex mutex_;
  std::atomic<const detail::Context*> holder_{nullptr};
  std::size_t depth_ = 0;
};

}  // namespace hearth
