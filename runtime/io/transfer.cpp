#include "io/transfer.hpp"

#include <sys/socket.h>

#include <atomic>
#include <hearth/detail/sigpipe_guard.hpp>
#include <utility>

#include "io/backend/backend.hpp"
#include "io/reception.hpp"
#include "os/error.hpp"
#include "sched/wait.hpp"

namespace hearth::detail {
namespace {

IoResult write_with_flags(int fd, std::span<const iovec> parts, int flags) noexcept {
  const auto count = static_cast<int>(parts.size());
  return os::checked(flags == 0 ? ::writev(fd, parts.data(), count)
                                : ::pwritev2(fd, parts.data(), count, -1, flags));
}

IoResult write_and_consume_signal(int fd, std::span<const iovec> parts, int flags) noexcept {
  SigpipeGuard guard;
  const IoResult result = write_with_flags(fd, parts, flags);
  if (result != -EPIPE) guard.discard_nothing();
  return result;
}

// A poller that sends for many fibers must not spend long on one.
constexpr std::size_t longest_shared_send = std::size_t{16} << 10U;

IoResult send_now(const Descriptor& socket, const msghdr& message) noexcept {
  const iovec& first = *message.msg_iov;
  constexpr int flags = MSG_NOSIGNAL | MSG_DONTWAIT;
  return os::checked(message.msg_iovlen == 1
                         ? ::send(socket.fd(), first.iov_base, first.iov_len, flags)
                         : ::sendmsg(socket.fd(), &message, flags));
}

// Returns -EAGAIN unless it has sent the message, or failed.
IoResult send_with_others(const Descriptor& socket, const msghdr& message) noexcept {
  Backend* batch = batch_for(message);
  return batch != nullptr ? batch->send_with_others(socket.fd(), message) : -EAGAIN;
}

}  // namespace

// Before Linux 6.18 pipes have nothing like MSG_NOSIGNAL, so the signal is blocked for the call and
// then consumed. A refusal does not say which flag it is for, until a write without that one works.
IoResult write_without_signal(int fd, std::span<const iovec> parts, int rwf_flags) noexcept {
  constexpr int rwf_nosignal = 0x100;
  static constinit std::atomic<bool> lacks_flag{false};
  if (lacks_flag.load(std::memory_order_relaxed))
    return write_and_consume_signal(fd, parts, rwf_flags);
  IoResult result = write_with_flags(fd, parts, rwf_flags | rwf_nosignal);
  if (result != -EOPNOTSUPP && result != -ENOSYS && result != -EINVAL) return result;
  result = write_and_consume_signal(fd, parts, rwf_flags);
  if (result > 0) lacks_flag.store(true, std::memory_order_relaxed);
  return result;
}

void report_incoming_cpu(int socket, unsigned wait) noexcept {
  Worker* worker = fiber_worker();
  if (worker == nullptr || !worker->core.may_follow_packets(wait)) return;
  int cpu = -1;
  socklen_t size = sizeof cpu;
  ::getsockopt(socket, SOL_SOCKET, SO_INCOMING_CPU, &cpu, &size);
  if (cpu >= 0) worker->consider_following(static_cast<unsigned>(cpu));
}

Backend* batch_for(const msghdr& message) noexcept {
  const Worker* worker = fiber_worker();
  Backend* backend = worker != nullptr ? Backend::of(*worker) : nullptr;
  if (backend == nullptr) return nullptr;
  std::size_t size = 0;
  for (const iovec& part : std::span{message.msg_iov, message.msg_iovlen}) size += part.iov_len;
  Fiber& fiber = *worker->running();
  const Policy& policy = worker->core.policy();
  // A fiber with an allowance must be answered again before it grows cold.
  if (size > longest_shared_send || fiber.priority != Priority::normal ||
      fiber.allowance.is_left() || !has(policy, policy::Rule::batch_sends)) {
    return nullptr;
  }
  if (!fiber.sending.goes_with_others(backend->queue_of(*worker))) return nullptr;
  return backend;
}

IoResult receive(Descriptor& stream, std::span<std::byte> buffer) noexcept {
  if (stream.kind() == Descriptor::Kind::pipe) {
    return when_ready(stream, Direction::read, [&] {
      stream.insist_on_nonblocking();
      return os::checked(::read(stream.fd(), buffer.data(), buffer.size()));
    });
  }
  if (stream.met_control_record) return -EIO;
  Reception reception{buffer, stream.kind() == Descriptor::Kind::tcp};
  bool is_drained = stream.is_drained();
  const IoResult result = when_ready(stream, Direction::read, [&] {
    const IoResult received =
        std::exchange(is_drained, false)
            ? -EAGAIN
            : os::checked(::recvmsg(stream.fd(), reception.message(), MSG_DONTWAIT));
    if (received == -EAGAIN && stream.kind() == Descriptor::Kind::tcp)
      report_incoming_cpu(stream.fd(), ++stream.waits_for_input);
    return received;
  });
  if (const Worker* worker = fiber_worker()) worker->running()->sending.note_input();
  stream.read_all = result > 0 && reception.left_nothing();
  stream.met_control_record = reception.took_other_than_data();
  return stream.met_control_record ? -EIO : result;
}

IoResult send(Descriptor& stream, std::span<iovec> parts) noexcept {
  if (stream.kind() == Descriptor::Kind::pipe) {
    return when_ready(stream, Direction::write, [&] {
      stream.insist_on_nonblocking();
      return write_without_signal(stream.fd(), parts, 0);
    });
  }
  msghdr message{};
  message.msg_iov = parts.data();
  message.msg_iovlen = parts.size();
  const IoResult result = send_with_others(stream, message);
  if (result != -EAGAIN && result != -EINTR) return result;
  return when_ready(stream, Direction::write, [&] { return send_now(stream, message); });
}

}  // namespace hearth::detail
