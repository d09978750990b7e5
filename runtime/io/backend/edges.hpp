// Where a descriptor's epoll events meet the calls that wait for them.
//
//   a call:   note the count of edges; try; on EAGAIN, wait unless the count has changed
//   a poller: count the edge, and wake those who wait for it
//
// An edge promises only that the call should try again. There is one of these for each descriptor
// number, and it is never freed. So an event that a poller fetched before a close is harmless: it
// can cost the number's next owner one more try.
//
// In each direction there may wait one call of the Descriptor that owns the number, and any number
// of watches. While anyone waits in a direction, it is in the epoll set of one of them, and so none
// depends on a runtime that has no part in it.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <hearth/detail/atomic.hpp>
#include <hearth/detail/spin_lock.hpp>
#include <hearth/detail/wait_queue.hpp>
#include <memory>

#include "io/backend/subscription.hpp"
#include "io/result.hpp"

namespace hearth::detail {

// How long a descriptor stays in a worker's epoll set. Only a caller that hears of every close may
// leave it there, and then a wait makes no system call as a rule.
enum class Custody : bool { for_the_wait, until_forgotten };

// One wait of a Descriptor.
struct IoWait : Waiter {
  int fd = -1;
  const std::shared_ptr<EpollSet>* set = nullptr;  // null if the wait needs no event
  const void* descriptor = nullptr;                // to be prefetched
};

// The part that one direction of one descriptor has in any other wait.
struct EdgeWatch {
  Waiter* waiter = nullptr;
  const std::shared_ptr<EpollSet>* set = nullptr;
  int fd = -1;
  std::uint16_t events = 0;  // besides an error and a hang-up
  Direction direction{};
  ListLink<EdgeWatch> link;
};

// All zeros is the state of a new one, to which a fork returns those of the child.
class alignas(64) Edges {
 public:
  // The count of edges in each direction. Mark{} is that of a number that has no Edges yet.
  struct Mark {
    friend bool operator==(const Mark&, const Mark&) = default;

    std::array<std::uint32_t, 2> counts{};
  };

  // Null if the number has none yet. It takes no lock.
  static Edges* find(int fd) noexcept;

  // These make it, with memory from mmap, since the caller may hold malloc's lock. Without memory
  // the first returns null, as it does for a negative number, and the second throws std::bad_alloc.
  static Edges* try_of(int fd) noexcept;
  static Edges& of(int fd);

  // --- For any thread ---

  // The loads cannot follow the caller's attempt, and so cannot count an edge that came after it.
  [[nodiscard]] Mark mark() const noexcept {
    return {{sides_[0].count.load(std::memory_order_acquire),
             sides_[1].count.load(std::memory_order_acquire)}};
  }

  // A hang-up, an error or urgent data is there though no byte is, and its edge comes only once.
  [[nodiscard]] bool has_ended() const noexcept {
    return has_ended_.load(std::memory_order_relaxed);
  }

  // Just before the number is closed: takes it out of every epoll set, counts an edge in both
  // directions and wakes all who wait. At any other time it only costs them a try.
  void forget(int fd) noexcept;
  void forget(int fd, Wakeups& wakeups) noexcept;

  // Takes a direction out of its epoll set if nobody waits in it. A later wait subscribes again,
  // and so sees what is ready.
  void unwatch(int fd, Direction direction) noexcept;
  [[nodiscard]] bool is_watched() const noexcept {
    return is_subscribed_.load(std::memory_order_relaxed);
  }

  // --- For a Descriptor ---

  // As it takes the number, and as it closes, which ends its waits and refuses more.
  void open(int fd) noexcept;
  void close(Wakeups& wakeups) noexcept;

  // For one call at a time in each direction, whose mark is the end of the last such wait. It
  // blocks as detail::block() does, succeeds at an edge and at a close, and fails as epoll does.
  std::errc await(Direction direction, IoWait& wait, Instant until = never) noexcept;

  // --- For other waits ---

  enum class Watching : std::uint8_t { begun, needless, impossible };

  // It is needless after an edge since the mark. One that has begun must be removed.
  Watching add(EdgeWatch& watch, Mark since, Custody custody) noexcept;
  void remove(EdgeWatch& watch) noexcept;

  // --- For those who end waits ---

  struct Raised {
    IoWait* wait = nullptr;  // a Descriptor's, which is claimed and which the caller must wake()
    bool woke_watch = false;
  };

  // Counts an edge, and wakes the watches for any of these epoll events.
  Raised raise(Direction direction, std::uint32_t events) noexcept;

  void note_end() noexcept { has_ended_.store(true, std::memory_order_relaxed); }

  // Only to be prefetched, since the wait may end at any moment.
  [[nodiscard]] const void* reader() const noexcept {
    return sides_[0].wait.load(std::memory_order_relaxed);
  }

 private:
  using Watches = List<EdgeWatch, OwnLink>;

  struct Side {
    Atomic<IoWait*> wait{nullptr};
    Atomic<std::uint32_t> count{0};
    std::uint32_t seen = 0;  // the Descriptor's mark
  };

  // These are called under the lock.
  IoResult subscribe(Direction direction, const std::shared_ptr<EpollSet>& set, int fd,
                     Custody custody) noexcept;
  void unsubscribe(Direction direction, int fd) noexcept;
  bool hand_over(Direction direction, Wakeups& wakeups) noexcept;
  IoWait* take_wait(Direction direction, Wakeups& wakeups) noexcept;
  std::uint32_t count_edge(Direction direction) noexcept;
  bool end_watches(Direction direction, std::uint32_t events, Wakeups& wakeups) noexcept;
  void end_all(Direction direction, Wakeups& wakeups) noexcept;
  Watches& list_for(const EdgeWatch& watch) noexcept;
  [[nodiscard]] const EdgeWatch* latest_watch(Direction direction) const noexcept;

  // All that a Descriptor's wait touches is in the first cache line.
  std::atomic<bool> has_ended_{false};
  std::atomic<bool> is_subscribed_{false};  // written under the lock
  SpinLock lock_;                           // guards the rest
  bool is_closed_ = false;
  bool has_watches_ = false;       // it may be set when there are none
  std::array<bool, 2> is_kept_{};  // the subscription lasts until it is forgotten
  std::array<Side, 2> sides_;
  Subscription subscription_;
  std::array<Watches, 2> watches_;
  Watches exceptional_;  // those for reading that want no input, which input need not pass by
};

}  // namespace hearth::detail
