#include "io/socket/accept.hpp"

#include <algorithm>
#include <cerrno>

#include "io/transfer.hpp"
#include "os/error.hpp"
#include "sched/wait.hpp"

namespace hearth::detail {
namespace {

// The pause before an accept that follows one that ran out of resources. A loop that merely retries
// would otherwise spin, since the connection stays queued.
constexpr std::chrono::milliseconds exhaustion_pause{10};

bool is_one_of(IoResult result, std::initializer_list<int> errors) noexcept {
  return std::ranges::find(errors, -result) != errors.end();
}

// These concern a connection that failed while it was queued, not the listener.
bool is_peers_fault(IoResult result) noexcept {
  return is_one_of(result, {ECONNABORTED, ECONNRESET, ETIMEDOUT, EPERM, EPROTO, ENETDOWN,
                            ENETUNREACH, EHOSTDOWN, EHOSTUNREACH, ENONET, ENOPROTOOPT, EOPNOTSUPP});
}

// A sandbox gives some of those errors too, and for ever. More in a row than a backlog holds are
// therefore the listener's.
constexpr unsigned most_failed_peers = 1U << 16U;

IoResult take_queued(Descriptor& listener, NativeAddress& peer) noexcept {
  IoResult fd = 0;
  unsigned failed = 0;
  do {
    peer = {};
    listener.insist_on_nonblocking();
    fd =
        os::checked(::accept4(listener.fd(), peer.get(), &peer.size, SOCK_NONBLOCK | SOCK_CLOEXEC));
  } while (fd == -EINTR || (is_peers_fault(fd) && ++failed < most_failed_peers));
  listener.exhausted.store(is_exhaustion(status_of(fd).error()), std::memory_order_relaxed);
  return fd;
}

IoResult wait_for_connection(Descriptor& listener, NativeAddress& peer) noexcept {
  const Descriptor::Turn turn{&listener, Direction::read};
  std::errc error = turn.error();
  if (error == no_error && listener.exhausted) {
    error = listener.pause(Direction::read, exhaustion_pause);
  }
  if (error != no_error) return failure(error);
  return when_ready(listener, Direction::read, [&] { return take_queued(listener, peer); });
}

}  // namespace

Result<Socket> accept(Descriptor* listener, NativeAddress& peer, AcceptMode mode) {
  const GiveWayAfter fairness;
  if (const std::errc error = interruption(); error != no_error) return error;
  const Descriptor::Hold hold{listener};
  if (!hold) return std::errc::bad_file_descriptor;
  IoResult fd = listener->exhausted ? -EAGAIN : take_queued(*listener, peer);
  if (fd == -EAGAIN && mode == AcceptMode::waits) fd = wait_for_connection(*listener, peer);
  if (fd < 0) return error_of(fd);
  if (Worker* worker = fiber_worker()) worker->core.extend_run();
  return std::make_unique<Descriptor>(os::Fd{static_cast<int>(fd)}, listener->kind());
}

bool is_exhaustion(std::error_code error) noexcept {
  return is_one_of(-error.value(), {EMFILE, ENFILE, ENOBUFS, ENOMEM});
}

}  // namespace hearth::detail
