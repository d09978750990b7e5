// A worker's epoll instance, which the descriptors in it must leave before they close.
//
// The kernel removes a closed file by itself, but not in time. A thread that is examining the file
// inside epoll_wait() is left with the last reference, and closes it only when that call returns.
// Until a parked worker next woke, the peer would see no end and the address would stay taken.
#pragma once

#include <sys/epoll.h>

#include <cerrno>
#include <cstdint>
#include <hearth/detail/atomic.hpp>
#include <memory>

#include "io/result.hpp"
#include "os/error.hpp"
#include "os/fd.hpp"
#include "os/fork_detector.hpp"

namespace hearth::detail {

class Edges;

class EpollSet {
 public:
  EpollSet() = default;

  // One that lies within another, whose interests then count its own.
  explicit EpollSet(std::shared_ptr<EpollSet> outer) noexcept : outer_{std::move(outer)} {}

  // Negative if there was no descriptor to be had.
  [[nodiscard]] int fd() const noexcept { return fd_.get(); }

  // Reasons to poll: one for each descriptor that it watches for Edges, and any that are added.
  [[nodiscard]] const Atomic<unsigned>& interests() const noexcept { return interests_; }
  void add_interest() noexcept {
    for (EpollSet* set = this; set != nullptr; set = set->outer_.get())
      set->interests_.fetch_add(1, std::memory_order_relaxed);
  }
  void drop_interest() noexcept {
    for (EpollSet* set = this; set != nullptr; set = set->outer_.get())
      set->interests_.fetch_sub(1, std::memory_order_relaxed);
  }

  // For one of the back end's own descriptors, which is no reason to poll.
  [[nodiscard]] bool add_own(int fd, std::uint32_t events, std::uint64_t tag) const noexcept {
    epoll_event event{.events = events | EPOLLET, .data = {.u64 = tag}};
    return ::epoll_ctl(fd_.get(), EPOLL_CTL_ADD, fd, &event) == 0;
  }

  // Changes the events whose edges it reports for `fd`, where none means that it is no member.
  // Whatever is ready already is reported too, so no edge from before matters.
  IoResult change(int fd, Edges* edges, std::uint32_t from, std::uint32_t to) noexcept {
    if (fork_detector_.has_forked()) return 0;  // a child shares the set, which is its parent's
    epoll_event event{.events = to | EPOLLET, .data = {.ptr = edges}};
    int operation = from == 0 ? EPOLL_CTL_ADD : EPOLL_CTL_MOD;
    if (to == 0) operation = EPOLL_CTL_DEL;
    IoResult result = os::checked(::epoll_ctl(fd_.get(), operation, fd, &event));
    if (result == -ENOENT && (to & from) == from)  // the number has passed to another file
      result = os::checked(::epoll_ctl(fd_.get(), EPOLL_CTL_ADD, fd, &event));
    if (to == 0) drop_interest();
    if (from == 0 && result == 0) add_interest();
    return result;
  }

 private:
  std::shared_ptr<EpollSet> outer_;
  os::ForkDetector fork_detector_;
  os::Fd fd_ = os::Fd::own(::epoll_create1(EPOLL_CLOEXEC));
  Atomic<unsigned> interests_{0};
};

}  // namespace hearth::detail
