#include "io/readiness.hpp"

#include <alloca.h>

#include <algorithm>
#include <hearth/readiness.hpp>
#include <memory>
#include <new>
#include <type_traits>

#include "io/backend/backend.hpp"
#include "io/socket_wait.hpp"
#include "os/clock.hpp"
#include "os/error.hpp"

namespace hearth {
namespace detail {
namespace {

// For when epoll cannot watch them, as when one is in as many nested sets as the kernel allows.
constexpr std::chrono::milliseconds polling_period{1};

IoResult poll_until(std::span<pollfd> descriptors, Instant until) noexcept {
  const os::Timeout timeout =
      until == Instant{} ? os::Timeout{Duration{}} : os::Timeout::until(until);
  const long ready =
      os::checked(::ppoll(descriptors.data(), descriptors.size(), timeout.get(), nullptr));
  return ready == -EINTR ? 0 : ready;
}

IoResult poll_now(std::span<pollfd> descriptors) noexcept { return poll_until(descriptors, {}); }

constexpr std::size_t most_interests_on_stack = 16;

// Calls `use` with that many objects. A few lie on the stack, of which they take no more than they
// need, since a waiting fiber keeps the pages that it has touched.
template <class T, std::size_t most_on_stack, class Use>
std::errc with_array(std::size_t count, Use use) noexcept {
  static_assert(std::is_trivially_destructible_v<T>);
  if (count > most_on_stack) {
    // NOLINTNEXTLINE(modernize-avoid-c-arrays): a vector would throw
    const std::unique_ptr<T[]> memory{new (std::nothrow) T[count]};
    return memory ? use(std::span{memory.get(), count}) : std::errc::not_supported;
  }
  const std::span objects{static_cast<T*>(alloca(std::max<std::size_t>(count, 1) * sizeof(T))),
                          count};
  std::ranges::uninitialized_default_construct(objects);
  return use(objects);
}

// An interest in neither direction still hears of errors and hang-ups, as a reader does.
bool concerns(const Interest& interest, Direction direction) noexcept {
  const auto asks_for = [&](Direction each) {
    return (static_cast<std::uint16_t>(interest.events) & epoll_events_for[index(each)]) != 0;
  };
  return interest.fd >= 0 &&
         (asks_for(direction) || (direction == Direction::read && !asks_for(Direction::write)));
}

// One wait of the calling fiber, and its watches.
class Watcher {
 public:
  Watcher(const Worker& worker, std::span<EdgeWatch> room) noexcept
      : place_{worker}, set_{place_.set()}, room_{room} {}
  Watcher(const Watcher&) = delete;
  Watcher& operator=(const Watcher&) = delete;
  ~Watcher() {
    for (EdgeWatch& watch : room_.first(begun_)) Edges::find(watch.fd)->remove(watch);
  }

  std::errc await(std::span<const Interest> interests, Custody custody, Instant until) noexcept {
    for (const Interest& interest : interests) {
      for (const Direction direction : both_directions) {
        if (!concerns(interest, direction)) continue;
        const Edges::Watching outcome = add(interest, direction, custody);
        if (outcome == Edges::Watching::begun) continue;
        call_off();
        return outcome == Edges::Watching::needless ? no_error : std::errc::not_supported;
      }
    }
    return block(what_, waiter_, Interrupt::cancel_or_deadline, until);
  }

 private:
  Edges::Watching add(const Interest& interest, Direction direction, Custody custody) noexcept {
    Edges* edges = Edges::try_of(interest.fd);
    if (edges == nullptr) return Edges::Watching::impossible;
    EdgeWatch& watch = room_[begun_];
    watch.waiter = &waiter_;
    watch.set = &set_;
    watch.fd = waiter_.context->descriptor = interest.fd;
    watch.events = static_cast<std::uint16_t>(static_cast<std::uint16_t>(interest.events) &
                                              epoll_events_for[index(direction)]);
    watch.direction = direction;
    what_ = (interest.events & POLLIN) != 0 ? Awaiting::read : Awaiting::write;
    const Edges::Watching outcome = edges->add(watch, interest.since, custody);
    if (outcome == Edges::Watching::begun) ++begun_;
    return outcome;
  }

  // Once a watch has begun, a poller may have claimed the wait, which must then run its course.
  void call_off() noexcept {
    if (begun_ == 0) return;
    Wakeup{}.claim(waiter_);
    static_cast<void>(block(what_, waiter_, Interrupt::none));
  }

  SocketWait place_;
  const std::shared_ptr<EpollSet>& set_;
  std::span<EdgeWatch> room_;
  std::size_t begun_ = 0;
  Waiter waiter_;
  Awaiting what_ = Awaiting::time;
};

// Waits once, and then looks. The marks may be late, since subscribing reports what is ready.
IoResult wait_and_look(std::span<pollfd> descriptors, Instant until) noexcept {
  const std::errc error =
      with_array<Interest, most_interests_on_stack>(descriptors.size(), [&](auto interests) {
        std::ranges::transform(descriptors, interests.begin(), [](const pollfd& entry) {
          const Edges* edges = Edges::find(entry.fd);
          return Interest{entry.fd, entry.events, edges != nullptr ? edges->mark() : Edges::Mark{}};
        });
        return await_edge(interests, Custody::for_the_wait, until);
      });
  const IoResult ready = poll_now(descriptors);
  if (ready != 0 || error != std::errc::not_supported) return ready;
  static_cast<void>(
      await_edge({}, Custody::for_the_wait, std::min(until, from_now(polling_period))));
  return poll_now(descriptors);
}

Result<std::size_t> ready_by(std::span<pollfd> descriptors, Instant until) {
  const GiveWayAfter fairness;
  return size_of(await_ready(descriptors, until, ReadinessHint::maybe_ready));
}

Result<void> wait_for(int descriptor, short events) {
  if (descriptor < 0) return std::errc::bad_file_descriptor;
  pollfd entry{descriptor, events, 0};
  return wait_ready({&entry, 1}).and_then([&](std::size_t /*count*/) -> Result<void> {
    return (entry.revents & POLLNVAL) != 0 ? std::errc::bad_file_descriptor : no_error;
  });
}

}  // namespace

std::errc await_edge(std::span<const Interest> interests, Custody custody, Instant until) noexcept {
  std::size_t watches = 0;
  for (const Interest& interest : interests) {
    for (const Direction direction : both_directions)
      watches += concerns(interest, direction) ? 1U : 0U;
  }
  return with_array<EdgeWatch, 2 * most_interests_on_stack>(
      watches, [&](std::span<EdgeWatch> room) {
        return Watcher{*fiber_worker(), room}.await(interests, custody, until);
      });
}

IoResult await_ready(std::span<pollfd> descriptors, Instant until, ReadinessHint hint) noexcept {
  if (const std::errc error = interruption(); error != no_error) return failure(error);
  const bool is_one = descriptors.size() == 1 && descriptors[0].fd >= 0;
  bool has_looked = !is_one || hint == ReadinessHint::maybe_ready;
  IoResult ready = has_looked ? poll_now(descriptors) : 0;
  while (ready == 0 && !(std::exchange(has_looked, true) && current_time() >= until)) {
    ready = fiber_worker() != nullptr
                ? wait_and_look(descriptors, until)
                : poll_until(descriptors, std::min(until, current_context().deadline));
    if (const std::errc error = ready == 0 ? interruption() : no_error; error != no_error)
      return failure(error);
  }
  return ready;
}

Result<std::size_t> poll_for(std::span<pollfd> descriptors, Duration span) {
  return ready_by(descriptors, from_now(span));
}

}  // namespace detail

Result<std::size_t> wait_ready(std::span<pollfd> descriptors) {
  return detail::ready_by(descriptors, detail::never);
}

Result<void> wait_readable(int descriptor) { return detail::wait_for(descriptor, POLLIN); }
Result<void> wait_writable(int descriptor) { return detail::wait_for(descriptor, POLLOUT); }

}  // namespace hearth
