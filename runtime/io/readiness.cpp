// A borrowed descriptor may be closed, or its number reused, at any time after a wait, so no back
// end may remember it. Each wait therefore watches through an epoll set of its own, which hearth
// does own.
#include <sys/epoll.h>

#include <hearth/deadline.hpp>
#include <hearth/readiness.hpp>
#include <map>

#include "io/transfer.hpp"
#include "os/error.hpp"

namespace hearth {
namespace {

using detail::IoResult;
using detail::os::checked;

IoResult poll_now(std::span<pollfd> descriptors) noexcept {
  const long ready = checked(::poll(descriptors.data(), descriptors.size(), 0));
  return ready == 0 ? -EAGAIN : ready;
}

IoResult watch_all(int epoll, std::span<const pollfd> descriptors) {
  std::map<int, std::uint32_t> wanted;  // poll, unlike epoll, lets a descriptor appear twice
  for (const pollfd& entry : descriptors) {
    if (entry.fd >= 0) wanted[entry.fd] |= static_cast<std::uint16_t>(entry.events);
  }
  for (const auto& [fd, events] : wanted) {
    epoll_event event{.events = events, .data = {}};
    const long result = checked(::epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &event));
    if (result < 0) return result;
  }
  return 0;
}

// For when no epoll set can be had: the process is out of descriptors, which must not stop those
// that are open, or one of these is in as many nested sets as the kernel allows.
Result<std::size_t> poll_at_intervals(std::span<pollfd> descriptors) {
  for (;;) {
    detail::Waiter alone;
    static_cast<void>(detail::block(detail::Awaiting::time, alone,
                                    detail::Interrupt::cancel_or_deadline,
                                    detail::from_now(std::chrono::milliseconds{1})));
    if (const std::errc error = detail::interruption(); error != detail::no_error) return error;
    if (const IoResult ready = poll_now(descriptors); ready != -EAGAIN && ready != -EINTR) {
      return detail::size_of(ready);
    }
  }
}

Result<void> wait_for(int descriptor, short events) {
  if (descriptor < 0) return std::errc::bad_file_descriptor;
  pollfd entry{descriptor, events, 0};
  return wait_ready({&entry, 1}).and_then([&](std::size_t /*count*/) -> Result<void> {
    return (entry.revents & POLLNVAL) != 0 ? std::errc::bad_file_descriptor : detail::no_error;
  });
}

}  // namespace

Result<std::size_t> wait_ready(std::span<pollfd> descriptors) {
  const detail::GiveWayAfter fairness;
  if (const std::errc error = detail::interruption(); error != detail::no_error) return error;
  if (const IoResult ready = poll_now(descriptors); ready != -EAGAIN && ready != -EINTR) {
    return detail::size_of(ready);
  }
  const long epoll = checked(::epoll_create1(EPOLL_CLOEXEC));
  if (epoll < 0) return poll_at_intervals(descriptors);
  detail::Descriptor set{detail::os::Fd{static_cast<int>(epoll)}, detail::Descriptor::Kind::pipe};
  IoResult result = watch_all(set.fd(), descriptors);
  if (result == 0) {
    result =
        detail::when_ready(set, detail::Direction::read, [&] { return poll_now(descriptors); });
  }
  if (result != -EINVAL && result != -ELOOP) return detail::size_of(result);
  set.close();
  return poll_at_intervals(descriptors);
}

Result<std::size_t> detail::poll_for(std::span<pollfd> descriptors, Duration span) {
  {
    const Deadline limit{span};
    const Result<std::size_t> ready = hearth::wait_ready(descriptors);
    if (ready.error() != std::errc::timed_out) return ready;
  }
  if (const std::errc error = interruption(); error != no_error) return error;
  const IoResult ready = poll_now(descriptors);
  return size_of(ready == -EAGAIN || ready == -EINTR ? 0 : ready);
}

Result<void> wait_readable(int descriptor) { return wait_for(descriptor, POLLIN); }
Result<void> wait_writable(int descriptor) { return wait_for(descriptor, POLLOUT); }

}  // namespace hearth
