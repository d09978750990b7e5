// The sockets in which one worker's fibers have left bytes to share a packet with their next write.
//
// If that write does not come, whoever next polls for the worker sends them, or else the monitor.
#pragma once

#include <array>
#include <atomic>
#include <mutex>
#include <span>

#include "io/backend/edges.hpp"
#include "io/backend/epoll_set.hpp"

namespace hearth::detail {

class HeldWrites {
 public:
  // While it lists any, it is one of that set's interests.
  explicit HeldWrites(EpollSet& set) noexcept : set_{set} {}
  HeldWrites(const HeldWrites&) = delete;
  HeldWrites& operator=(const HeldWrites&) = delete;
  ~HeldWrites() { push_all(); }

  [[nodiscard]] bool empty() const noexcept { return count_ == 0; }

  // For the owner alone.
  void add(Edges& socket) noexcept {
    if (count_ == sockets_.size()) push_all();
    const std::lock_guard lock{lock_};
    sockets_[count_] = &socket;
    if (count_++ == 0) set_.add_interest();
  }

  void push_all() noexcept {
    if (empty()) return;
    Sockets taken;
    std::size_t count = 0;
    {
      const std::lock_guard lock{lock_};
      taken = sockets_;
      count = count_.exchange(0);
      if (count != 0) set_.drop_interest();
    }
    for (Edges* socket : std::span{taken}.first(count)) socket->push_held();
  }

 private:
  using Sockets = std::array<Edges*, 16>;

  EpollSet& set_;
  SpinLock lock_;
  std::atomic<std::size_t> count_{0};  // written under that
  Sockets sockets_{};
};

}  // namespace hearth::detail
