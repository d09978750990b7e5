#include "io/backend/backend.hpp"

#include <poll.h>
#include <sys/syscall.h>

#include <algorithm>
#include <cerrno>
#include <mutex>
#include <span>

#include "io/backend/ring.hpp"
#include "io/backend/subscription.hpp"
#include "os/clock.hpp"
#include "os/error.hpp"
#include "sched/wait.hpp"

namespace hearth::detail {
namespace {

// Any other tag is the address of an Edges.
constexpr std::uint64_t interrupt_tag = 0;
constexpr std::uint64_t alarm_tag = 1;
constexpr std::uint64_t urgent_tag = 2;

Edges* edges_of(const epoll_event& event) noexcept {
  return event.data.u64 > urgent_tag ? static_cast<Edges*>(event.data.ptr) : nullptr;
}

std::array<Edges::Raised, 2> raise_edges(const epoll_event& event) noexcept {
  std::array<Edges::Raised, 2> raised{};
  Edges* edges = edges_of(event);
  if (edges == nullptr) return raised;
  if ((event.events & (broken_events | EPOLLRDHUP | EPOLLPRI)) != 0) edges->note_end();
  for (const Direction direction : both_directions) {
    if ((event.events & (broken_events | epoll_events_for[index(direction)])) != 0) {
      raised[index(direction)] = edges->raise(direction, event.events);
    }
  }
  return raised;
}

void prefetch(const void* origin, std::ptrdiff_t from, std::ptrdiff_t to) noexcept {
  for (std::ptrdiff_t at = from; origin != nullptr && at < to; at += 64) {
    __builtin_prefetch(static_cast<const char*>(origin) + at, 1);
  }
}

// What the fiber's next run will touch first. The wait lies on its stack.
void warm_up(const IoWait& wait) noexcept {
  constexpr std::ptrdiff_t hot_in_fiber = 192;
  constexpr std::ptrdiff_t schedulers_frames = 640;
  constexpr std::ptrdiff_t callers_frames = 512;
  prefetch(wait.context, 0, hot_in_fiber);
  prefetch(wait.descriptor, 0, 1);
  prefetch(&wait, -schedulers_frames, callers_frames);
}

}  // namespace

Backend::Backend(const os::Alarm& alarm, std::optional<unsigned> ring_entries)
    : Backend{std::make_shared<EpollSet>(), alarm, ring_entries} {}

Backend::Backend(std::shared_ptr<EpollSet> set, const os::Alarm& alarm,
                 std::optional<unsigned> ring_entries)
    : Poller{set->interests()}, set_{std::move(set)} {
  if (set_->fd() >= 0 && urgent_->fd() >= 0) interrupts_ = os::make_eventfd();
  if (!interrupts_ || !set_->add_own(interrupts_.get(), EPOLLIN, interrupt_tag) ||
      !set_->add_own(alarm.fd(), EPOLLIN | EPOLLEXCLUSIVE, alarm_tag) ||
      !set_->add_own(urgent_->fd(), EPOLLIN, urgent_tag)) {
    const int error = os::last_error();
    os::fail(error, "cannot create a worker's epoll sets (each worker takes three descriptors)");
  }
  if (ring_entries) ring_ = std::make_unique<Ring>(*ring_entries);
}

Backend::~Backend() { flush(); }

Backend* Backend::of(const Worker& worker) noexcept {
  worker.refuse_if_forked();
  return worker.is_spare() ? nullptr : static_cast<Backend*>(worker.core.remote.poller.get());
}

policy::QueueAtSend Backend::queue_of(const Worker& owner) const noexcept {
  return {owner.core.remote.waiting(), owner.core.remote.mean_run.get(), has_sends()};
}

// Nothing interrupts the wait, which lasts no longer than the worker takes to poll.
IoResult Backend::send_with_others(int socket, const msghdr& message) noexcept {
  if (!ring_ || sends_.load(std::memory_order_relaxed) == most_sends) return -EAGAIN;
  BatchedSend wait;
  wait.fd = wait.context->descriptor = socket;
  wait.message = &message;
  {
    const std::lock_guard lock{batch_lock_};
    const unsigned before = sends_.load(std::memory_order_relaxed);
    unsent_[before] = &wait;
    sends_.store(before + 1, std::memory_order_relaxed);
    if (before == 0) {
      set_->add_interest();
      set_batch_due(current_time() + queue_of(*Worker::current()).window());
    }
    if (before + 1 == most_sends) set_batch_due({});
  }
  static_cast<void>(block(Awaiting::write, wait, Interrupt::none));
  auto& fiber = static_cast<Fiber&>(*wait.context);
  fiber.sending.note_batch(wait.batch, Worker::current()->core.now() - fiber.stopped_at);
  return wait.result;
}

void Backend::flush() noexcept {
  if (!has_sends()) return;
  std::unique_lock lock{batch_lock_};
  const auto batched = unsent_;
  const auto waits = std::span{batched}.first(sends_.exchange(0, std::memory_order_relaxed));
  set_batch_due(never);
  set_->drop_interest();
  lock.unlock();

  ring_->send(waits);
  for (BatchedSend* wait : waits) {
    wait->batch = static_cast<unsigned>(waits.size());
    Wakeup{}.claim(*wait);
  }
  has_sent_ = true;
}

bool Backend::sleep(Duration limit) noexcept {
  if (has_sends() || has_urgent_) return true;  // the last poll left them
  if (limit == Duration::max()) {
    fetch_from(*set_, batch, -1);
    return true;
  }
  const os::Timeout timeout{limit};
  if (has_pwait2_) {
    const long count = os::checked(
        ::syscall(SYS_epoll_pwait2, set_->fd(), events_.data(), batch, timeout.get(), nullptr, 0));
    fetched_ = static_cast<std::size_t>(std::max(count, 0L));
    has_pwait2_ = count != -ENOSYS && count != -EPERM;
    return count != 0;
  }
  // Before Linux 5.11, epoll's own timeouts are whole milliseconds.
  pollfd whole_set{set_->fd(), POLLIN, 0};
  const int ready = ::ppoll(&whole_set, 1, timeout.get(), nullptr);
  if (ready > 0) fetch_from(*set_, batch, 0);
  return ready != 0;
}

void Backend::fetch_from(const EpollSet& set, unsigned most, int timeout_ms) noexcept {
  const int count = ::epoll_wait(set.fd(), &events_[fetched_], static_cast<int>(most), timeout_ms);
  fetched_ += static_cast<std::size_t>(std::max(count, 0));
}

void Backend::fetch() noexcept {
  fetch_from(*set_, batch, 0);
  // The urgent set's own event may be among those that were left.
  has_urgent_ |= fetched_ == batch && urgent_->interests().load(std::memory_order_relaxed) != 0;
}

void Backend::fetch_urgent() noexcept {
  for (const epoll_event& event : std::span{events_}.first(fetched_)) {
    has_urgent_ |= event.data.u64 == urgent_tag;
  }
  if (!has_urgent_) return;
  const std::size_t before = fetched_;
  fetch_from(*urgent_, batch, 0);
  has_urgent_ = fetched_ - before == batch;  // and no edge will say that there are more
}

// Each event leads to a few lines that are likely to be cold, one from the other. Fetching them for
// all events at once overlaps the misses.
bool Backend::deliver() noexcept {
  fetch_urgent();
  const std::span events = std::span{events_}.first(std::exchange(fetched_, 0));
  for (const epoll_event& event : events) __builtin_prefetch(event.data.ptr, 1);
  for (const epoll_event& event : events) {
    if (const Edges* edges = edges_of(event)) prefetch(edges->reader(), 0, sizeof(IoWait));
  }
  bool found = false;
  for (const epoll_event& event : events) {
    if (event.data.u64 == alarm_tag) note_alarm();
    for (const auto [wait, woke_watch] : raise_edges(event)) {
      found |= woke_watch;
      if (wait == nullptr) continue;
      found = true;
      warm_up(*wait);
      wake(*wait);
    }
  }
  return std::exchange(has_sent_, false) || found;
}

}  // namespace hearth::detail
