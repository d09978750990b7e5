// Where a descriptor's epoll events meet the calls that wait for them.
//
//   a call:   try; on EAGAIN, take an edge that has come since, or else wait for the next
//   a poller: give the edge to the call that waits, or else keep it
//
// An edge promises only that the call should try again. There is one of these for each descriptor
// number, and it is never freed. So an event that a poller fetched before a close is harmless: it
// can cost the number's next owner one more try.
#pragma once

#include <sys/socket.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <cstdint>
#include <hearth/detail/atomic.hpp>
#include <hearth/detail/spin_lock.hpp>
#include <hearth/detail/wait_queue.hpp>

#include "io/result.hpp"

namespace hearth::detail {

enum class Direction : std::uint8_t { read, write };

// One wait for a descriptor. Whoever ends it may make the transfer too, if it describes one.
struct IoWait : Waiter {
  int fd = -1;
  const void* descriptor = nullptr;  // to be prefetched
  msghdr* into = nullptr;
  const msghdr* from = nullptr;
  IoResult result = -EAGAIN;
  unsigned batch = 0;  // how many sends went together
};

class alignas(64) Edges {
 public:
  // Throws std::bad_alloc, but not for a number that it has answered before.
  static Edges& of(int fd);

  // As a descriptor takes the number, and as it closes, which ends its waits and refuses more.
  void open() noexcept;
  void close(Wakeups& wakeups) noexcept;

  // For one call at a time in each direction. It blocks as detail::block() does, and succeeds at
  // an edge and at a close.
  std::errc await(Direction direction, IoWait& wait, Instant until = never) noexcept;

  // Returns the wait that this has claimed, if any, which the caller must wake().
  IoWait* raise(Direction direction) noexcept;

  // The same for a reader, but with nobody waiting it leaves the edge to epoll.
  IoWait* claim_reader() noexcept;

  // A hang-up or an error is there to be read, though no byte is, and its edge comes only once.
  void note_end() noexcept { has_ended_.store(true, std::memory_order_relaxed); }
  [[nodiscard]] bool has_ended() const noexcept {
    return has_ended_.load(std::memory_order_relaxed);
  }

  // Only to be prefetched, since the wait may end at any moment.
  [[nodiscard]] const void* reader() const noexcept {
    return sides_[0].wait.load(std::memory_order_relaxed);
  }

  // Hints that io/pairs.hpp keeps.
  std::atomic<Edges*> other_end{nullptr};
  std::atomic<std::uint64_t> name{0};

 private:
  static void unlock_all() noexcept;

  struct Side {
    Atomic<IoWait*> wait{nullptr};
    bool has_edge = false;
  };

  std::atomic<bool> has_ended_{false};
  SpinLock lock_;  // guards the rest
  bool is_closed_ = false;
  std::array<Side, 2> sides_;
};

}  // namespace hearth::detail
