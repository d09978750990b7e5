/// @file
/// Initialisation that happens once, and may wait.
#pragma once

#include <atomic>
#include <concepts>
#include <functional>
#include <hearth/mutex.hpp>
#include <mutex>
#include <utility>

namespace hearth {

/// Whether a call_once() has returned.
class OnceFlag {
  template <class... Arguments, std::invocable<Arguments...> F>
  friend void call_once(OnceFlag& flag, F&& fn, Arguments&&... arguments);

  std::atomic<bool> is_done_{false};
  Mutex mutex_;
};

/// As `std::call_once`, for fibers and plain threads, but `fn` may wait. Other callers wait for it,
/// whatever their deadline or cancellation. If it throws, the next of them runs its own.
template <class... Arguments, std::invocable<Arguments...> F>
void call_once(OnceFlag& flag, F&& fn, Arguments&&... arguments) {
  if (flag.is_done_.load(std::memory_order_acquire)) return;
  const std::lock_guard lock{flag.mutex_};
  if (flag.is_done_.load(std::memory_order_relaxed)) return;
  std::invoke(std::forward<F>(fn), std::forward<Arguments>(arguments)...);
  flag.is_done_.store(true, std::memory_order_release);
}

}  // namespace hearth
