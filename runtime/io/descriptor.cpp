#include "io/descriptor.hpp"

#include <poll.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <mutex>
#include <utility>

#include "io/backend/backend.hpp"
#include "io/slow_close.hpp"
#include "io/socket_wait.hpp"
#include "os/clock.hpp"
#include "os/error.hpp"
#include "os/fork_detector.hpp"
#include "sync/thread_pool.hpp"

namespace hearth::detail {
namespace {

constexpr std::errc closed_error = std::errc::bad_file_descriptor;

// How often a plain thread looks for a close, when no eventfd can be had to tell it.
constexpr std::chrono::milliseconds close_check_period{10};

// For a process that has outgrown an fd_set, and so has no more reason to keep its table of
// descriptors small. One step on a helper thread spares the workers a stall at each doubling. A
// forked child has a table of its own.
void make_room_for_many_descriptors() noexcept try {
  constexpr rlim_t many = 65'536;  // half a megabyte of the kernel's memory
  static constinit std::atomic<unsigned> done_in{0};
  const unsigned process = os::process_number();
  if (done_in.load(std::memory_order_relaxed) == process || done_in.exchange(process) == process)
    return;
  const Worker* worker = fiber_worker();
  if (worker == nullptr || worker->scheduler().is_in_forked_child())
    return os::grow_descriptor_table(many);
  const auto call = std::make_shared<ThreadPool::Call>();
  call->work = [] { os::grow_descriptor_table(many); };
  static_cast<void>((*worker->scheduler().config().blocking_pools)[PoolKind::file].submit(call));
} catch (...) {  // NOLINT(bugprone-empty-catch): the table then grows as it is needed
}

}  // namespace

// --- Taking turns ---

Descriptor::Turn::Turn(Descriptor* descriptor, Direction direction, Use use) noexcept
    : descriptor_{descriptor},
      direction_{direction},
      use_{use},
      first_ticket_{current_context().word.ticket()},
      error_{detail::interruption()} {
  if (error_ == no_error)
    error_ = descriptor != nullptr ? descriptor->enter(direction, use) : closed_error;
}

Descriptor::Turn::~Turn() {
  if (error_ == no_error) descriptor_->leave(direction_, use_);
  Worker* worker = fiber_worker();
  if (worker == nullptr) return;
  Fiber& self = *worker->running();
  const bool is_answer = direction_ == Direction::write && self.sending.end_output();
  if (self.word.ticket() != first_ticket_) return;  // it has waited, and so given way already
  if (!is_answer) worker->give_way();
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

Descriptor::Descriptor(os::Fd&& fd, Kind kind)
    : kind_{kind}, edges_{Edges::of(fd.get())}, fd_{std::move(fd)} {
  edges_.open(fd_.get());
  if (fd_.get() >= FD_SETSIZE) make_room_for_many_descriptors();
}

std::errc Descriptor::enter(Direction direction, Turn::Use use) noexcept {
  Wakeups closers;
  std::unique_lock lock{lock_};
  if (closed_) return closed_error;
  ++users_;
  if (use == Turn::Use::gathers) ++gatherers_;
  if (!std::exchange(is_taken_[index(direction)], true)) return no_error;

  Waiter self;
  WaitQueue& queue = queues_[index(direction)];
  queue.push_back(self);
  is_contended_[index(direction)] = true;
  std::errc error = queue.wait(Awaiting::turn, self, lock, Interrupt::cancel_or_deadline);
  lock.lock();
  if (error == no_error && closed_) error = closed_error;
  if (error == no_error) return no_error;
  if (use == Turn::Use::gathers) --gatherers_;
  depart(closers);
  return error;
}

// The turn passes straight to the next in line.
void Descriptor::leave(Direction direction, Turn::Use use) noexcept {
  Wakeup next;
  Wakeups closers;
  const std::lock_guard lock{lock_};
  const unsigned own = index(direction);
  is_contended_[own] = is_contended_[own] && queues_[own].notify_one(next) != nullptr;
  is_taken_[own] = is_contended_[own];
  if (use == Turn::Use::gathers) --gatherers_;
  depart(closers);
}

std::errc Descriptor::interruption() const noexcept {
  if (const std::errc error = detail::interruption(); error != no_error) return error;
  return closed_ ? closed_error : no_error;
}

// --- Closing ---

void Descriptor::close() noexcept {
  const Kind kind = kind_;
  bool is_slow = false;
  if (const Worker* worker = fiber_worker();
      worker != nullptr && !worker->scheduler().is_in_forked_child()) {
    const Hold hold{this};
    is_slow = hold && (kind == Kind::file || (kind == Kind::tcp && lingers(fd())));
  }
  os::Fd heir;
  static_cast<void>(end(is_slow ? Ending::close_elsewhere : Ending::close, &heir));
  if (heir) kind == Kind::file ? close_file(std::move(heir)) : close_lingering(std::move(heir));
}

IoResult Descriptor::release() noexcept {
  os::Fd heir;
  const std::errc error = end(Ending::release, &heir);
  return error == no_error ? heir.release() : failure(error);
}

// A user that this wakes may destroy the descriptor, so nothing here touches it after the unlock.
std::errc Descriptor::end(Ending ending, os::Fd* heir) noexcept {
  Waiter self;
  {
    Wakeups users;
    const std::lock_guard lock{lock_};
    if (closed_ && (ending == Ending::release || users_ == 0)) return closed_error;
    if (ending == Ending::release) {
      if (gatherers_ != 0 || has_unread()) return std::errc::device_or_resource_busy;
      if (has_gap) return std::errc::no_buffer_space;  // only a gatherer writes it
    }
    if (!closed_.exchange(true)) {
      ending_ = ending;
      heir_ = heir;
      edges_.close(users);
    }
    if (users_ == 0) {
      ++users_;
      depart(users);
      return no_error;
    }
    for (WaitQueue& queue : queues_) queue.notify_all(users);
    if (closing_) os::signal_eventfd(closing_);
    closers_.push_back(self);
  }
  return block(Awaiting::close, self, Interrupt::none);
}

// Under the lock, so that no close() returns before the number and the path are free.
inline void Descriptor::depart(Wakeups& closers) noexcept {
  if (--users_ != 0 || !closed_.load(std::memory_order_relaxed)) [[likely]] {
    return;
  }
  const WorkersIdentity under_the_lock{Worker::current()};
  edges_.forget(fd(), closers);
  if (provenance) provenance->before_close(fd(), ending_ == Ending::release);
  if (ending_ != Ending::close) *heir_ = std::move(fd_);
  fd_ = {};
  closing_ = {};
  closers_.notify_all(closers);
}

// --- Waiting ---

std::errc Descriptor::await(Direction direction) noexcept {
  const Worker* worker = fiber_worker();
  if (worker == nullptr) [[unlikely]] {
    return poll(direction);
  }
  const SocketWait place{*worker};
  IoWait wait;
  wait.fd = fd();
  wait.set = &place.set();
  wait.descriptor = this;
  const std::errc error = edges_.await(direction, wait);
  return closed_ ? closed_error : error;
}

std::errc Descriptor::pause(Direction direction, Duration length) noexcept {
  const Instant until = from_now(length);
  std::errc error = no_error;
  while (error == no_error && current_time() < until) {
    IoWait wait;
    wait.fd = fd();
    static_cast<void>(edges_.await(direction, wait, until));
    error = interruption();
  }
  return error;
}

// For a plain thread. The events would only wake a worker for nothing.
std::errc Descriptor::poll(Direction direction) noexcept {
  edges_.unwatch(fd(), direction);
  std::array<pollfd, 2> watched{};
  {
    const std::lock_guard lock{lock_};
    if (closed_) return closed_error;
    if (!closing_) closing_ = os::make_eventfd();
    const short events = direction == Direction::read ? POLLIN : POLLOUT;
    watched = {pollfd{fd(), events, 0}, pollfd{closing_.get(), POLLIN, 0}};
  }
  const Instant deadline = current_context().deadline;
  for (;;) {
    const Instant until =
        watched[1].fd >= 0 ? deadline : std::min(deadline, os::now() + close_check_period);
    const long ready = os::checked(
        ::ppoll(watched.data(), watched.size(), os::Timeout::until(until).get(), nullptr));
    if (closed_) return closed_error;
    if (ready > 0) return no_error;
    if (ready == 0 && until == deadline) return std::errc::timed_out;
    if (ready < 0 && ready != -EINTR) return error_of(ready);
  }
}

// --- Bytes put back ---

void Descriptor::put_back(std::span<const std::byte> bytes) noexcept try {
  unread_.erase(unread_.begin(),
                unread_.begin() + static_cast<std::ptrdiff_t>(std::exchange(unread_from_, 0)));
  unread_.insert(unread_.begin(), bytes.begin(), bytes.end());
  has_unread_ = !unread_.empty();
} catch (const std::bad_alloc&) {
  has_gap = true;
}

std::size_t Descriptor::take_unread(std::span<std::byte> into) noexcept {
  const std::size_t count = std::min(into.size(), unread_.size() - unread_from_);
  std::ranges::copy(std::span{unread_}.subspan(unread_from_, count), into.begin());
  unread_from_ += count;
  if (unread_from_ == unread_.size()) {
    unread_ = std::vector<std::byte>{};
    unread_from_ = 0;
    has_unread_ = false;
  }
  return count;
}

}  // namespace hearth::detail
