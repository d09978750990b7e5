#include "io/descriptor.hpp"

#include <poll.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <mutex>
#include <utility>

#include "io/epoll_set.hpp"
#include "os/clock.hpp"
#include "os/error.hpp"
#include "sched/wait.hpp"

namespace hearth::detail {
namespace {

constexpr std::errc closed_error = std::errc::bad_file_descriptor;

// Descriptor numbers are the process's, so this must be too.
std::uint32_t next_serial() noexcept {
  static std::atomic<std::uint32_t> last{0};
  return last.fetch_add(1, std::memory_order_relaxed) + 1;
}

}  // namespace

Descriptor::Turn::Turn(Descriptor* descriptor, Direction direction) noexcept
    : descriptor_{descriptor}, direction_{direction}, error_{detail::interruption()} {
  if (error_ == no_error)
    error_ = descriptor != nullptr ? descriptor->enter(direction) : closed_error;
}

Descriptor::Turn::~Turn() {
  if (error_ == no_error) descriptor_->leave(direction_);
  give_way();
}

Descriptor::Hold::Hold(Descriptor* descriptor) noexcept {
  if (descriptor == nullptr) return;
  const std::lock_guard lock{descriptor->lock_};
  if (descriptor->closed_) return;
  ++descriptor->users_;
  descriptor_ = descriptor;
}

Descriptor::Hold::~Hold() {
  if (descriptor_ == nullptr) return;
  Wakeups closers;
  const std::lock_guard lock{descriptor_->lock_};
  descriptor_->depart(closers);
}

Descriptor::Descriptor(os::Fd fd, Kind kind) noexcept
    : fd_{std::move(fd)}, serial_{next_serial()}, kind_{kind} {}

void Descriptor::put_back(std::span<const std::byte> bytes) noexcept try {
  unread_.erase(unread_.begin(), unread_.end() - static_cast<std::ptrdiff_t>(unread_left_.load()));
  unread_.insert(unread_.begin(), bytes.begin(), bytes.end());
  unread_left_ = unread_.size();
} catch (const std::bad_alloc&) {
  has_gap = true;
}

std::size_t Descriptor::take_unread(std::span<std::byte> into) noexcept {
  const std::size_t count = std::min(into.size(), unread_left_.load());
  std::ranges::copy(std::span{unread_}.last(unread_left_).first(count), into.begin());
  unread_left_ -= count;
  if (unread_left_ == 0) unread_ = std::vector<std::byte>{};
  return count;
}

IoResult Descriptor::release() noexcept {
  int number = -1;
  const std::errc error = end(&number);
  return error == no_error ? number : failure(error);
}

std::errc Descriptor::enter(Direction direction) noexcept {
  Wakeups closers;
  std::unique_lock lock{lock_};
  if (closed_) return closed_error;
  ++users_;
  if (!std::exchange(lane(direction).taken, true)) return no_error;

  Waiter self;
  lane(direction).queue.push_back(self);
  std::errc error =
      lane(direction).queue.wait(Awaiting::turn, self, lock, Interrupt::cancel_or_deadline);
  lock.lock();
  if (error == no_error && closed_) error = closed_error;
  if (error != no_error) depart(closers);
  return error;
}

// The turn passes straight to the next in line.
void Descriptor::leave(Direction direction) noexcept {
  Wakeup next;
  Wakeups closers;
  const std::lock_guard lock{lock_};
  lane(direction).taken = lane(direction).queue.notify_one(next) != nullptr;
  depart(closers);
}

// Under the lock, so that no close() returns before the number and the path are free.
void Descriptor::depart(Wakeups& closers) noexcept {
  if (--users_ != 0 || !closed_) return;
  for (const std::weak_ptr<const EpollSet>& known : std::exchange(sets_, {})) {
    if (const auto set = known.lock()) set->remove(fd());
  }
  if (keep_open_ != nullptr) {
    *std::exchange(keep_open_, nullptr) = fd_.release();
  } else if (!path_.empty()) {
    ::unlink(path_.c_str());
  }
  path_.clear();
  if (const auto address = std::exchange(bound_to, std::nullopt)) note_closed(*address);
  fd_ = {};
  closing_ = {};
  closers_.notify_all(closers);
}

// A user that this wakes may destroy the descriptor, so nothing here touches it after the unlock.
std::errc Descriptor::end(int* keep_open) noexcept {
  Waiter self;
  {
    std::array<Wakeup, 2> holders;
    Wakeups queued;
    Wakeups closers;
    const std::lock_guard lock{lock_};
    if (keep_open != nullptr) {
      if (closed_) return closed_error;
      if (gathering || has_unread()) return std::errc::device_or_resource_busy;
      keep_open_ = keep_open;
    }
    closed_ = true;
    if (users_ == 0) {
      ++users_;
      depart(closers);
      return no_error;
    }
    for (unsigned i = 0; i < lanes_.size(); ++i) {
      if (lanes_[i].blocked != nullptr) holders[i].claim(*lanes_[i].blocked);
      lanes_[i].queue.notify_all(queued);
    }
    if (closing_) os::signal_eventfd(closing_);
    closers_.push_back(self);
  }
  return detail::block(Awaiting::close, self, Interrupt::none);
}

bool Descriptor::leave_on_close(const std::shared_ptr<const EpollSet>& set) noexcept try {
  const std::lock_guard lock{lock_};
  std::erase_if(sets_, [&](const auto& known) { return known.expired() || known.lock() == set; });
  sets_.emplace_back(set);
  return true;
} catch (const std::bad_alloc&) {
  return false;
}

std::errc Descriptor::interruption() noexcept {
  if (const std::errc error = detail::interruption(); error != no_error) return error;
  const std::lock_guard lock{lock_};
  return closed_ ? closed_error : no_error;
}

std::errc Descriptor::block(Direction direction, Waiter& waiter, Instant until) noexcept {
  {
    Wakeup already_closed;  // the back end knows of this wait, so it has to be ended properly
    const std::lock_guard lock{lock_};
    lane(direction).blocked = &waiter;
    if (closed_) already_closed.claim(waiter);
  }
  waiter.context->descriptor = fd();
  const std::errc error =
      detail::block(direction == Direction::read ? Awaiting::read : Awaiting::write, waiter,
                    Interrupt::cancel_or_deadline, until);
  const std::lock_guard lock{lock_};
  lane(direction).blocked = nullptr;
  return closed_ ? closed_error : error;
}

std::errc Descriptor::poll(Direction direction) noexcept {
  std::array<pollfd, 2> watched{};
  {
    const std::lock_guard lock{lock_};
    if (closed_) return closed_error;
    if (!closing_) closing_ = os::make_eventfd();
    if (!closing_) return static_cast<std::errc>(os::last_error());
    const short events = direction == Direction::read ? POLLIN : POLLOUT;
    watched = {pollfd{fd(), events, 0}, pollfd{closing_.get(), POLLIN, 0}};
  }
  for (;;) {
    const os::Timeout timeout = os::Timeout::until(current_context().deadline);
    const long ready = os::checked(::ppoll(watched.data(), watched.size(), timeout.get(), nullptr));
    if (ready == 0) return std::errc::timed_out;
    if (ready > 0) return watched[1].revents != 0 ? closed_error : no_error;
    if (ready != -EINTR) return error_of(ready);
  }
}

}  // namespace hearth::detail
