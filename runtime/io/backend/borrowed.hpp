// One worker's waits for descriptors that hearth does not own.
//
// Such a descriptor may be closed, and its number reused, at any time after a wait. So a wait arms
// it for one event, and nothing is remembered between waits but the kernel's disarmed entry, which
// belongs to the open file and goes with it. Arming reports what is ready already.
#pragma once

#include <array>
#include <cstdint>
#include <hearth/detail/spin_lock.hpp>
#include <hearth/detail/wait_queue.hpp>
#include <memory>

#include "io/backend/epoll_set.hpp"

namespace hearth::detail {

struct BorrowedWait : Waiter {
  int fd = -1;
  std::uint32_t events = 0;  // as poll() numbers them
  std::uint32_t found = 0;
  std::uint32_t arming = 0;  // tells its event from one for an earlier file of that number
  ListLink<BorrowedWait> in_bucket;
};

class BorrowedSet {
 public:
  // It joins `outer`, under that tag, at its first wait. Its members stay out of that set, since
  // one of them may be there already as a Descriptor.
  BorrowedSet(EpollSet& outer, std::uint64_t tag) noexcept : outer_{outer}, tag_{tag} {}

  // Returns false if epoll cannot watch it.
  bool add(BorrowedWait& wait) noexcept;

  // Unless an event has removed it, or it was never added.
  void remove(BorrowedWait& wait) noexcept;

  // Ends the waits whose descriptors are ready. Returns whether there were any.
  bool deliver() noexcept;

 private:
  struct BucketLink {
    static ListLink<BorrowedWait>& of(BorrowedWait& wait) noexcept { return wait.in_bucket; }
  };
  using Bucket = List<BorrowedWait, BucketLink>;

  struct State {
    os::Fd epoll{::epoll_create1(EPOLL_CLOEXEC)};
    std::uint32_t armings = 0;
    std::array<Bucket, 1024> buckets;
    std::array<epoll_event, 64> events{};
  };

  bool open() noexcept;
  bool arm(int fd) noexcept;
  void unlist(BorrowedWait& wait) noexcept;
  void end_waits(const epoll_event& event, Wakeups& wakeups) noexcept;
  Bucket& bucket(int fd) noexcept {
    return state_->buckets[static_cast<unsigned>(fd) % state_->buckets.size()];
  }

  EpollSet& outer_;
  std::uint64_t tag_;
  SpinLock lock_;
  std::unique_ptr<State> state_;  // under the lock
};

}  // namespace hearth::detail
