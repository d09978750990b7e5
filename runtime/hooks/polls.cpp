// poll, select and epoll_wait. One that cannot wait is a plain call, and so is one with a signal
// mask, which is the thread's.
#include "hooks/polls.hpp"

#include <sys/time.h>

#include <vector>

#include "hooks/calls.hpp"
#include "os/error.hpp"

namespace hearth::detail {
namespace {

Instant after_milliseconds(int timeout) noexcept {
  return timeout < 0 ? never : from_now(std::chrono::milliseconds{timeout});
}

bool may_suspend(const timespec* timeout, const sigset_t* mask) noexcept {
  return mask == nullptr &&
         (timeout == nullptr || (is_valid(*timeout) && span_of(*timeout) != Duration::zero()));
}

// A library polls for input when it has none, but for room before every write.
IoResult poll_entries(Cooperation& self, std::span<pollfd> entries, Instant until) noexcept {
  const bool wants_input = entries.size() == 1 && (entries[0].events & POLLOUT) == 0;
  return poll_as_fiber(self, entries, until,
                       wants_input ? Outlook::not_ready : Outlook::maybe_ready);
}

// One of select's sets, which may be larger than FD_SETSIZE.
struct Selection {
  [[nodiscard]] fd_mask& word(int fd) const noexcept {
    return reinterpret_cast<fd_mask*>(set)[fd / NFDBITS];
  }
  static fd_mask bit(int fd) noexcept { return static_cast<fd_mask>(1UL << (fd % NFDBITS)); }
  [[nodiscard]] bool has(int fd) const noexcept {
    return set != nullptr && (word(fd) & bit(fd)) != 0;
  }

  fd_set* set;
  short wanted;
  short counted;
};

using Selections = std::array<Selection, 3>;

Selections selections_of(fd_set* input, fd_set* room, fd_set* urgent) noexcept {
  return {{{input, POLLIN, POLLIN | POLLHUP | POLLERR},
           {room, POLLOUT, POLLOUT | POLLERR},
           {urgent, POLLPRI, POLLPRI}}};
}

std::vector<pollfd> entries_of(int count, const Selections& selections) {
  std::vector<pollfd> entries;
  for (int fd = 0; fd < count; ++fd) {
    int events = 0;
    for (const Selection& each : selections) events |= each.has(fd) ? each.wanted : 0;
    if (events != 0) entries.push_back({fd, static_cast<short>(events), 0});
  }
  return entries;
}

// poll reports a hang-up whether or not it was asked, and select does not. Such an entry is
// dropped.
IoResult count_selected(std::span<pollfd> entries, const Selections& selections) noexcept {
  IoResult selected = 0;
  for (pollfd& entry : entries) {
    if ((entry.revents & POLLNVAL) != 0) return -EBADF;
    const IoResult before = selected;
    for (const Selection& each : selections)
      selected += (entry.events & each.wanted) != 0 && (entry.revents & each.counted) != 0 ? 1 : 0;
    if (entry.revents != 0 && selected == before) entry = {~entry.fd, 0, 0};
  }
  return selected;
}

IoResult select_until(Cooperation& self, int count, const Selections& selections,
                      Instant until) noexcept try {
  if (count < 0) return -EINVAL;
  std::vector<pollfd> entries = entries_of(count, selections);
  IoResult selected = 0;
  for (IoResult ready = 1; ready != 0 && selected == 0;) {
    ready = poll_entries(self, entries, until);
    selected = ready < 0 ? ready : count_selected(entries, selections);
  }
  if (selected < 0) return selected;
  for (const pollfd& entry : entries) {
    const int fd = std::max(entry.fd, ~entry.fd);
    for (const Selection& each : selections) {
      if (each.has(fd) && (entry.revents & each.counted) == 0) each.word(fd) &= ~Selection::bit(fd);
    }
  }
  return selected;
} catch (const std::bad_alloc&) {
  return -ENOMEM;
}

}  // namespace

int hooked::poll(Cooperation& self, pollfd* entries, nfds_t count, int timeout) noexcept {
  if (timeout == 0) return self.answer(os::checked(original::poll(entries, count, 0)));
  return self.answer(poll_entries(self, {entries, count}, after_milliseconds(timeout)));
}

int hooked::ppoll(Cooperation& self, pollfd* entries, nfds_t count, const timespec* timeout,
                  const sigset_t* mask) noexcept {
  if (!may_suspend(timeout, mask))
    return self.answer(os::checked(original::ppoll(entries, count, timeout, mask)));
  const Instant until = timeout != nullptr ? from_now(span_of(*timeout)) : never;
  return self.answer(poll_entries(self, {entries, count}, until));
}

// As on Linux, the timeout is left holding the time that was not used.
int hooked::select(Cooperation& self, int count, fd_set* input, fd_set* room, fd_set* urgent,
                   timeval* timeout) noexcept {
  if (timeout != nullptr && (timeout->tv_sec < 0 || timeout->tv_usec < 0 || !timerisset(timeout)))
    return self.answer(os::checked(original::select(count, input, room, urgent, timeout)));
  const Instant until = timeout != nullptr ? from_now(span_of(*timeout)) : never;
  const IoResult selected = select_until(self, count, selections_of(input, room, urgent), until);
  if (timeout != nullptr) {
    const timespec left = time_left_until(until);
    *timeout = {.tv_sec = left.tv_sec, .tv_usec = left.tv_nsec / 1000};
  }
  return self.answer(selected);
}

int hooked::pselect(Cooperation& self, int count, fd_set* input, fd_set* room, fd_set* urgent,
                    const timespec* timeout, const sigset_t* mask) noexcept {
  if (!may_suspend(timeout, mask))
    return self.answer(os::checked(original::pselect(count, input, room, urgent, timeout, mask)));
  const Instant until = timeout != nullptr ? from_now(span_of(*timeout)) : never;
  return self.answer(select_until(self, count, selections_of(input, room, urgent), until));
}

int hooked::epoll_wait(Cooperation& self, int epoll, epoll_event* events, int most,
                       int timeout) noexcept {
  if (timeout != 0) {
    if (interruption() != no_error) return self.answer(self.refuse());
    self.suspend(give_way);
  }
  const Instant until = after_milliseconds(timeout);
  for (pollfd whole_set{epoll, POLLIN, 0};;) {
    const IoResult found = os::checked(original::epoll_wait(epoll, events, most, 0));
    if (found != 0 || timeout == 0) return self.answer(found);
    const IoResult ready = poll_entries(self, {&whole_set, 1}, until);
    if (ready <= 0) return self.answer(ready);
  }
}

}  // namespace hearth::detail
