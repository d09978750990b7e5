// A few receives that are kept out of the ring for a while, and tried directly instead.
//
// The kernel finishes a ring's request on the thread that submitted it, so data that arrives on
// another CPU reaches a running worker only by an interrupt. Asking the socket needs none.
#pragma once

#include <array>
#include <atomic>
#include <cerrno>
#include <hearth/detail/atomic.hpp>
#include <mutex>
#include <span>

#include "io/backend.hpp"
#include "io/operation.hpp"

namespace hearth::detail {

class HeldReceives {
 public:
  // Each costs a system call at every attempt.
  static constexpr unsigned capacity = tuning::held_receives;

  struct Entry {
    Operation* operation;
    const Descriptor* socket;
    std::span<std::byte> buffer;
    Instant since;
  };

  [[nodiscard]] bool empty() const noexcept { return size() == 0; }
  [[nodiscard]] bool full() const noexcept { return size() == capacity; }

  // For the worker's own thread, when there is room.
  void hold(const Entry& entry) noexcept {
    const std::lock_guard lock{lock_};
    entries_[size()] = entry;
    size_.store(size() + 1, std::memory_order_relaxed);
  }

  // Passes each operation that now has a result to `finish`, and returns whether any had.
  template <class Finish>
  bool attempt(Finish finish) noexcept {
    std::array<std::pair<Operation*, IoResult>, capacity> done{};
    unsigned count = 0;
    remove_if([&](const Entry& entry) {
      const IoResult result = receive_now(*entry.socket, entry.buffer);
      if (result != -EAGAIN) done[count++] = {entry.operation, result};
      return result != -EAGAIN;
    });
    for (const auto& [operation, result] : std::span{done}.first(count)) finish(*operation, result);
    return count != 0;
  }

  // Lets go of those held since before `cutoff`, if `push` can queue them in the ring.
  template <class Push>
  void release(Instant cutoff, Push push) noexcept {
    remove_if([&](const Entry& entry) { return entry.since < cutoff && push(entry); });
  }

  // For an interrupted fiber. If this fails, its request is in the ring or has a result.
  bool take_back(const Operation& operation) noexcept {
    return remove_if([&](const Entry& entry) { return entry.operation == &operation; });
  }

 private:
  [[nodiscard]] unsigned size() const noexcept { return size_.load(std::memory_order_relaxed); }

  template <class Leaves>
  bool remove_if(Leaves leaves) noexcept {
    const std::lock_guard lock{lock_};
    const std::span<const Entry> before = std::span{entries_}.first(size());
    unsigned kept = 0;
    for (const Entry& entry : before) {
      if (!leaves(entry)) entries_[kept++] = entry;
    }
    size_.store(kept, std::memory_order_relaxed);
    return kept != before.size();
  }

  SpinLock lock_;
  Atomic<unsigned> size_{0};  // written under the lock
  std::array<Entry, capacity> entries_{};
};

}  // namespace hearth::detail
