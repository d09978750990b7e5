#include "io/readiness.hpp"

#include <algorithm>
#include <hearth/readiness.hpp>
#include <memory>
#include <new>

#include "io/backend/backend.hpp"
#include "os/clock.hpp"
#include "os/error.hpp"
#include "sched/io_advice.hpp"

namespace hearth {
namespace detail {
namespace {

// For when epoll cannot watch them: the process is out of descriptors, which must not stop those
// that are open, or one of these is in as many nested sets as the kernel allows.
constexpr std::chrono::milliseconds polling_period{1};

IoResult poll_until(std::span<pollfd> descriptors, Instant until) noexcept {
  const os::Timeout timeout =
      until == Instant{} ? os::Timeout{Duration{}} : os::Timeout::until(until);
  const long ready =
      os::checked(::ppoll(descriptors.data(), descriptors.size(), timeout.get(), nullptr));
  return ready == -EINTR ? 0 : ready;
}

IoResult poll_now(std::span<pollfd> descriptors) noexcept { return poll_until(descriptors, {}); }

bool watch(BorrowedSet& set, BorrowedWait& wait, const pollfd& entry) noexcept {
  wait.fd = wait.context->descriptor = entry.fd;
  wait.events = static_cast<std::uint16_t>(entry.events);
  return set.add(wait);
}

void block_on(Waiter& wait, std::span<const pollfd> descriptors, Instant until) noexcept {
  Awaiting what = Awaiting::time;
  for (const pollfd& entry : descriptors) {
    if (entry.fd >= 0) what = (entry.events & POLLIN) != 0 ? Awaiting::read : Awaiting::write;
  }
  static_cast<void>(block(what, wait, Interrupt::cancel_or_deadline, until));
}

// Each of these waits once, and then looks.
IoResult wait_for_any_of(const Worker& worker, std::span<pollfd> descriptors,
                         Instant until) noexcept {
  const SocketWait place{worker};
  BorrowedSet& set = static_cast<Backend&>(place.poller()).borrowed();
  Waiter any;  // before any is armed, since another worker may end the wait from then on
  // NOLINTNEXTLINE(modernize-avoid-c-arrays): a vector would throw
  const std::unique_ptr<BorrowedWait[]> memory{new (std::nothrow) BorrowedWait[descriptors.size()]};
  const std::span waits{memory.get(), memory ? descriptors.size() : 0};
  bool watches_all = memory != nullptr;
  for (std::size_t i = 0; i < waits.size(); ++i) {
    if (descriptors[i].fd >= 0) watches_all &= watch(set, waits[i], descriptors[i]);
  }
  block_on(any, descriptors, watches_all ? until : std::min(until, from_now(polling_period)));
  for (BorrowedWait& wait : waits) set.remove(wait);
  return poll_now(descriptors);
}

// The event says all that a look would.
IoResult wait_for_one(const Worker& worker, std::span<pollfd, 1> only, Instant until) noexcept {
  const SocketWait place{worker};
  BorrowedSet& set = static_cast<Backend&>(place.poller()).borrowed();
  BorrowedWait wait;
  if (!watch(set, wait, only[0])) {
    if (const IoResult ready = poll_now(only); ready != 0) return ready;
    until = std::min(until, from_now(polling_period));
  }
  block_on(wait, only, until);
  if (wait.notified) {
    only[0].revents = static_cast<short>(wait.found);
    return 1;
  }
  set.remove(wait);
  return poll_now(only);
}

Result<std::size_t> ready_by(std::span<pollfd> descriptors, Instant until) {
  const GiveWayAfter fairness;
  return size_of(await_ready(descriptors, until, Outlook::maybe_ready));
}

Result<void> wait_for(int descriptor, short events) {
  if (descriptor < 0) return std::errc::bad_file_descriptor;
  pollfd entry{descriptor, events, 0};
  return wait_ready({&entry, 1}).and_then([&](std::size_t /*count*/) -> Result<void> {
    return (entry.revents & POLLNVAL) != 0 ? std::errc::bad_file_descriptor : no_error;
  });
}

}  // namespace

IoResult await_ready(std::span<pollfd> descriptors, Instant until, Outlook outlook) noexcept {
  if (const std::errc error = interruption(); error != no_error) return failure(error);
  const bool is_one = descriptors.size() == 1 && descriptors[0].fd >= 0;
  bool has_looked = !is_one || outlook == Outlook::maybe_ready;
  IoResult ready = has_looked ? poll_now(descriptors) : 0;
  while (ready == 0 && !(std::exchange(has_looked, true) && current_time() >= until)) {
    if (const Worker* worker = fiber_worker(); worker == nullptr) {
      ready = poll_until(descriptors, std::min(until, current_context().deadline));
    } else {
      ready = is_one ? wait_for_one(*worker, descriptors.first<1>(), until)
                     : wait_for_any_of(*worker, descriptors, until);
    }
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
