#include "io/backend/borrowed.hpp"

#include <algorithm>
#include <cerrno>
#include <mutex>
#include <new>
#include <span>

namespace hearth::detail {

bool BorrowedSet::open() noexcept {
  std::unique_ptr<State> made{new (std::nothrow) State};
  if (made && made->epoll && outer_.add_own(made->epoll.get(), EPOLLIN, tag_))
    state_ = std::move(made);
  return state_ != nullptr;
}

// For all that the waits on this number want. With none left, it leaves the set.
bool BorrowedSet::arm(int fd) noexcept {
  const std::uint32_t arming = ++state_->armings;
  epoll_event event{.events = 0,
                    .data = {.u64 = (std::uint64_t{arming} << 32U) | static_cast<unsigned>(fd)}};
  for (BorrowedWait* wait = bucket(fd).front(); wait != nullptr; wait = Bucket::after(*wait)) {
    if (wait->fd != fd) continue;
    event.events |= wait->events | EPOLLONESHOT;
    wait->arming = arming;
  }
  const auto control = [&](int operation) {
    return os::checked(::epoll_ctl(state_->epoll.get(), operation, fd, &event));
  };
  if (event.events == 0) return control(EPOLL_CTL_DEL) == 0;
  const long changed = control(EPOLL_CTL_MOD);
  return (changed == -ENOENT ? control(EPOLL_CTL_ADD) : changed) == 0;
}

void BorrowedSet::unlist(BorrowedWait& wait) noexcept {
  bucket(wait.fd).remove(wait);
  outer_.drop_interest();
}

bool BorrowedSet::add(BorrowedWait& wait) noexcept {
  const std::lock_guard lock{lock_};
  if (!state_ && !open()) return false;
  bucket(wait.fd).push_back(wait);
  outer_.add_interest();
  if (arm(wait.fd)) return true;
  unlist(wait);
  return false;
}

void BorrowedSet::remove(BorrowedWait& wait) noexcept {
  const std::lock_guard lock{lock_};
  if (!state_ || !bucket(wait.fd).contains(wait)) return;
  unlist(wait);
  arm(wait.fd);
}

void BorrowedSet::end_waits(const epoll_event& event, Wakeups& wakeups) noexcept {
  const auto fd = static_cast<int>(event.data.u64 & UINT32_MAX);
  bool has_others = false;
  for (BorrowedWait* next = bucket(fd).front(); next != nullptr;) {
    BorrowedWait& wait = *std::exchange(next, Bucket::after(*next));
    if (wait.fd != fd || wait.arming != event.data.u64 >> 32U) continue;
    wait.found = event.events & (wait.events | EPOLLERR | EPOLLHUP);
    if (wait.found == 0) {
      has_others = true;
    } else {
      unlist(wait);
      wakeups.claim(wait);
    }
  }
  if (has_others) arm(fd);
}

// It takes every event, since no edge in the outer set would say that some were left.
bool BorrowedSet::deliver() noexcept {
  for (bool found = false;; found = true) {
    Wakeups wakeups;
    const std::lock_guard lock{lock_};
    auto& events = state_->events;
    const auto count = static_cast<std::size_t>(std::max(
        ::epoll_wait(state_->epoll.get(), events.data(), static_cast<int>(events.size()), 0), 0));
    for (const epoll_event& event : std::span{events}.first(count)) end_waits(event, wakeups);
    if (count < events.size()) return found || count != 0;
  }
}

}  // namespace hearth::detail
