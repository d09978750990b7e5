// Calls on a socket in blocking mode. Each transfer is tried with MSG_DONTWAIT, so the descriptor's
// flags are never changed, except for the instant of a connect(). Its owner's own non-blocking
// calls are answered as they always were, even after a deadline.
#include <fcntl.h>

#include <array>
#include <atomic>
#include <climits>

#include "hooks/calls.hpp"
#include "hooks/polls.hpp"
#include "io/backend/backend.hpp"
#include "io/transfer.hpp"
#include "os/error.hpp"
#include "os/fd.hpp"

namespace hearth::detail {
namespace {

// For what no event announces: room in a Unix listener's backlog, or more bytes to peek at.
constexpr std::chrono::milliseconds retry_period{1};

bool is_blocking(int fd) noexcept {
  const int flags = ::fcntl(fd, F_GETFL);
  return flags >= 0 && (flags & O_NONBLOCK) == 0;
}

// Zero if it is no socket.
template <class Value>
Value option_of(int fd, int name) noexcept {
  Value value{};
  socklen_t size = sizeof value;
  ::getsockopt(fd, SOL_SOCKET, name, &value, &size);
  return value;
}

// The waits of one call, under the socket's own timeout. Each returns 0 for another try.
class Patience {
 public:
  Patience(Cooperation& self, int fd, short events) noexcept : self_{self}, entry_{fd, events, 0} {}

  IoResult wait() noexcept {
    if (!begin()) return -EAGAIN;
    const IoResult ready = poll_as_fiber(self_, {&entry_, 1}, until_, Outlook::not_ready);
    return ready == 0 ? -EAGAIN : std::min<IoResult>(ready, 0);
  }

  IoResult pause() noexcept {
    if (!begin() || current_time() >= until_) return -EAGAIN;
    return self_.sleep_until(from_now(retry_period)) ? 0 : self_.refuse();
  }

  // A call that never has to wait must still stop at a deadline, and let other fibers run.
  IoResult admit() noexcept {
    const bool is_interrupted = interruption() != no_error;
    if ((!is_interrupted && !self_.is_due_to_give_way()) || !is_blocking(entry_.fd) ||
        option_of<int>(entry_.fd, SO_TYPE) == 0) {
      return 0;
    }
    if (is_interrupted) return self_.refuse();
    return self_.suspend([] {
      give_way();
      return 0;
    });
  }

  // Returns whether the call may wait at all.
  bool begin() noexcept {
    if (until_ != Instant{}) return true;
    if (!is_blocking(entry_.fd)) return false;
    const auto limit =
        option_of<timeval>(entry_.fd, entry_.events == POLLIN ? SO_RCVTIMEO : SO_SNDTIMEO);
    until_ = span_of(limit) != Duration::zero() ? from_now(span_of(limit)) : never;
    return true;
  }

 private:
  Cooperation& self_;
  pollfd entry_;
  Instant until_;
};

// What is left of the part in which byte number `done` lies. It is empty at the end.
iovec rest_of(std::span<const iovec> parts, std::size_t done) noexcept {
  for (const iovec& part : parts) {
    if (done < part.iov_len) return {static_cast<char*>(part.iov_base) + done, part.iov_len - done};
    done -= part.iov_len;
  }
  return {};
}

std::span<const iovec> parts_of(const msghdr& message) noexcept {
  return {message.msg_iov, message.msg_iovlen};
}

template <class Attempt>
IoResult until_done(Patience& patience, Attempt attempt) noexcept {
  for (;;) {
    const IoResult result = os::checked(attempt());
    if (result != -EAGAIN) return result;
    if (const IoResult error = patience.wait(); error < 0) return error;
  }
}

// Goes on with a stream's transfer that stopped short. As in the kernel, an error then only ends
// it.
template <class Transfer>
IoResult finish(Patience& patience, std::span<const iovec> parts, IoResult done,
                Transfer transfer) noexcept {
  for (iovec rest{}; (rest = rest_of(parts, static_cast<std::size_t>(done))).iov_len != 0;) {
    if (!patience.begin()) break;
    const IoResult more = until_done(patience, [&] { return transfer(rest); });
    if (more <= 0) break;
    done += more;
  }
  return done;
}

// `attempt` makes the owner's own call, with the flags that it is given.
template <class Attempt>
IoResult send_all(Cooperation& self, int fd, std::span<const iovec> parts, int flags,
                  Attempt attempt) noexcept {
  if ((flags & (MSG_DONTWAIT | MSG_FASTOPEN)) != 0) return os::checked(attempt(flags));
  Patience patience{self, fd, POLLOUT};
  if (const IoResult error = patience.admit(); error < 0) return error;
  const IoResult sent = until_done(patience, [&] { return attempt(flags | MSG_DONTWAIT); });
  if (sent <= 0) return sent;
  return finish(patience, parts, sent, [&](iovec rest) {
    return original::send(fd, rest.iov_base, rest.iov_len, flags | MSG_DONTWAIT | MSG_NOSIGNAL);
  });
}

bool has_ended(int fd) noexcept {
  pollfd entry{fd, POLLRDHUP, 0};
  return original::poll(&entry, 1, 0) != 0;
}

template <class Attempt>
IoResult receive_some(Cooperation& self, int fd, std::span<const iovec> parts, int flags,
                      Attempt attempt) noexcept {
  if ((flags & (MSG_DONTWAIT | MSG_OOB | MSG_ERRQUEUE)) != 0) return os::checked(attempt(flags));
  Patience patience{self, fd, POLLIN};
  if (const IoResult error = patience.admit(); error < 0) return error;
  const auto receive = [&] {
    return until_done(patience, [&] { return attempt(flags | MSG_DONTWAIT); });
  };
  IoResult got = receive();
  const auto is_short = [&] {
    return got > 0 && rest_of(parts, static_cast<std::size_t>(got)).iov_len != 0;
  };
  if ((flags & MSG_WAITALL) == 0 || !is_short() || option_of<int>(fd, SO_TYPE) != SOCK_STREAM)
    return got;
  if ((flags & MSG_PEEK) == 0) {
    return finish(patience, parts, got, [&](iovec rest) {
      return original::recv(fd, rest.iov_base, rest.iov_len, flags | MSG_DONTWAIT);
    });
  }
  for (bool is_last = false; !is_last && is_short() && patience.pause() == 0; got = receive())
    is_last = has_ended(fd);
  return got;
}

std::atomic_flag& turn_of(int fd) noexcept {
  static constinit std::array<std::atomic_flag, 1024> turns{};
  return turns[static_cast<unsigned>(fd) % turns.size()];
}

// For a call with no flag against waiting. Fibers take turns from the look to the call, though a
// plain thread or another process may still take what was ready.
template <class Call>
IoResult once_readable(Cooperation& self, int fd, Call call) noexcept {
  Patience patience{self, fd, POLLIN};
  if (!patience.begin()) return os::checked(call());
  std::atomic_flag& is_taken = turn_of(fd);
  IoResult error = patience.admit();
  while (error == 0) {
    if (is_taken.test_and_set(std::memory_order_acquire)) {
      error = patience.pause();
      continue;
    }
    pollfd entry{fd, POLLIN, 0};
    const bool is_ready = original::poll(&entry, 1, 0) != 0;
    const IoResult result = is_ready ? os::checked(call()) : 0;
    is_taken.clear(std::memory_order_release);
    if (is_ready) return result;
    error = patience.wait();
  }
  return error;
}

// libc would refuse the rest, or answer at once.
bool has_bytes(const iovec* parts, int count) noexcept {
  return count > 0 && count <= IOV_MAX &&
         rest_of({parts, static_cast<std::size_t>(count)}, 0).iov_len != 0;
}

msghdr message_of(const iovec* parts, int count) noexcept {
  msghdr message{};
  message.msg_iov = const_cast<iovec*>(parts);
  message.msg_iovlen = static_cast<std::size_t>(count);
  return message;
}

}  // namespace

// Connecting again gives the outcome, and leaves the socket as a blocking call would.
int hooked::connect(Cooperation& self, int fd, const sockaddr* to, socklen_t size) noexcept {
  Patience patience{self, fd, POLLOUT};
  if (!patience.begin()) return self.answer(os::checked(original::connect(fd, to, size)));
  for (IoResult error = patience.admit();;) {
    if (error < 0) return self.answer(error);
    os::set_nonblocking(fd, true);
    const IoResult result = os::checked(original::connect(fd, to, size));
    os::set_nonblocking(fd, false);
    if (result == -EINPROGRESS || result == -EALREADY) {
      if (error = patience.wait(); error == -EAGAIN) error = result;
    } else if (result == -EAGAIN && to->sa_family == AF_UNIX) {
      error = patience.pause();
    } else {
      return self.answer(result);
    }
  }
}

int hooked::accept(Cooperation& self, int fd, sockaddr* from, socklen_t* size) noexcept {
  return accept4(self, fd, from, size, 0);
}

int hooked::accept4(Cooperation& self, int fd, sockaddr* from, socklen_t* size,
                    int flags) noexcept {
  const auto call = [&] { return original::accept4(fd, from, size, flags); };
  return self.answer(option_of<int>(fd, SO_ACCEPTCONN) != 0 ? once_readable(self, fd, call)
                                                            : os::checked(call()));
}

ssize_t hooked::recvfrom(Cooperation& self, int fd, void* buffer, size_t size, int flags,
                         sockaddr* from, socklen_t* from_size) noexcept {
  const iovec whole{buffer, size};
  return self.answer<ssize_t>(receive_some(self, fd, {&whole, 1}, flags, [&](int with) {
    return original::recvfrom(fd, buffer, size, with, from, from_size);
  }));
}

ssize_t hooked::recv(Cooperation& self, int fd, void* buffer, size_t size, int flags) noexcept {
  return recvfrom(self, fd, buffer, size, flags, nullptr, nullptr);
}

ssize_t hooked::recvmsg(Cooperation& self, int fd, msghdr* message, int flags) noexcept {
  return self.answer<ssize_t>(receive_some(self, fd, parts_of(*message), flags, [&](int with) {
    return original::recvmsg(fd, message, with);
  }));
}

ssize_t hooked::read(Cooperation& self, int fd, void* buffer, size_t size) noexcept {
  const iovec whole{buffer, size};
  return readv(self, fd, &whole, 1);
}

ssize_t hooked::readv(Cooperation& self, int fd, const iovec* parts, int count) noexcept {
  const auto plain = [&] { return original::readv(fd, parts, count); };
  if (!has_bytes(parts, count)) return self.answer<ssize_t>(os::checked(plain()));
  msghdr message = message_of(parts, count);
  const IoResult got = receive_some(self, fd, parts_of(message), 0, [&](int with) {
    return original::recvmsg(fd, &message, with);
  });
  return self.answer<ssize_t>(got == -ENOTSOCK ? once_readable(self, fd, plain) : got);
}

ssize_t hooked::sendto(Cooperation& self, int fd, const void* data, size_t size, int flags,
                       const sockaddr* to, socklen_t to_size) noexcept {
  const iovec whole{const_cast<void*>(data), size};
  return self.answer<ssize_t>(send_all(self, fd, {&whole, 1}, flags, [&](int with) {
    return original::sendto(fd, data, size, with, to, to_size);
  }));
}

// Sends that go together wake a server once, where each alone would have it preempt the worker.
ssize_t hooked::send(Cooperation& self, int fd, const void* data, size_t size, int flags) noexcept {
  const iovec whole{const_cast<void*>(data), size};
  const msghdr message = message_of(&whole, 1);
  return self.answer<ssize_t>(send_all(self, fd, {&whole, 1}, flags, [&](int with) -> long {
    Backend* batch =
        flags == MSG_NOSIGNAL && !self.holds_any() ? batch_for(message, false) : nullptr;
    const IoResult sent = batch != nullptr
                              ? self.suspend([&] { return batch->send_with_others(fd, message); })
                              : -EAGAIN;
    if (sent == -EAGAIN || sent == -EINTR) return original::send(fd, data, size, with);
    if (sent >= 0) return sent;
    errno = static_cast<int>(-sent);
    return -1;
  }));
}

ssize_t hooked::sendmsg(Cooperation& self, int fd, const msghdr* message, int flags) noexcept {
  return self.answer<ssize_t>(send_all(self, fd, parts_of(*message), flags, [&](int with) {
    return original::sendmsg(fd, message, with);
  }));
}

ssize_t hooked::write(Cooperation& self, int fd, const void* data, size_t size) noexcept {
  const iovec whole{const_cast<void*>(data), size};
  const IoResult sent = send_all(self, fd, {&whole, 1}, 0,
                                 [&](int with) { return original::send(fd, data, size, with); });
  return self.answer<ssize_t>(sent == -ENOTSOCK ? os::checked(original::write(fd, data, size))
                                                : sent);
}

ssize_t hooked::writev(Cooperation& self, int fd, const iovec* parts, int count) noexcept {
  const auto plain = [&] { return os::checked(original::writev(fd, parts, count)); };
  if (!has_bytes(parts, count)) return self.answer<ssize_t>(plain());
  const msghdr message = message_of(parts, count);
  const IoResult sent = send_all(self, fd, parts_of(message), 0,
                                 [&](int with) { return original::sendmsg(fd, &message, with); });
  return self.answer<ssize_t>(sent == -ENOTSOCK ? plain() : sent);
}

}  // namespace hearth::detail
