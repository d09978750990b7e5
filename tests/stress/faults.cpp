#include "stress/faults.hpp"

#include <liburing.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include <cerrno>
#include <new>
#include <utility>

#include "sched/worker.hpp"

namespace stress {

Faults& faults() noexcept {
  static Faults all;
  return all;
}

// Out of line, so that the thread-local is not used across a switch.
[[gnu::noinline]] bool Fault::strikes() noexcept {
  const unsigned odds = one_in.load(std::memory_order_relaxed);
  static thread_local std::uint64_t state = 0;
  state = (state * 6'364'136'223'846'793'005U) + 1'442'695'040'888'963'407U + odds;
  if (odds == 0 || (state >> 33U) % odds != 0) return false;
  count.fetch_add(1, std::memory_order_relaxed);
  return true;
}

}  // namespace stress

using stress::faults;

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming,misc-use-internal-linkage)
extern "C" {

void* __real__Znwm(std::size_t bytes);
void* __real_mmap(void* start, std::size_t bytes, int access, int flags, int fd, off_t offset);
int __real_io_uring_queue_init_params(unsigned entries, io_uring* ring, io_uring_params* params);
int __real_io_uring_submit(io_uring* ring);
ssize_t __real_send(int fd, const void* data, std::size_t size, int flags);
ssize_t __real_recv(int fd, void* buffer, std::size_t size, int flags);
ssize_t __real_recvmsg(int fd, msghdr* message, int flags);

void* __wrap__Znwm(std::size_t bytes) {
  if (hearth::detail::Worker::current() != nullptr && faults().allocation.strikes())
    throw std::bad_alloc{};
  return __real__Znwm(bytes);
}

void* __wrap_mmap(void* start, std::size_t bytes, int access, int flags, int fd, off_t offset) {
  const bool is_doomed = hearth::detail::Worker::current() != nullptr &&
                         bytes % (stress::doomed_stack + hearth::detail::guard_bytes()) == 0;
  if (!is_doomed || !faults().mapping.strikes())
    return __real_mmap(start, bytes, access, flags, fd, offset);
  errno = ENOMEM;
  return MAP_FAILED;
}

int __wrap_io_uring_queue_init_params(unsigned entries, io_uring* ring, io_uring_params* params) {
  if (faults().tiny_ring.strikes()) entries = params->cq_entries = 2;
  return __real_io_uring_queue_init_params(entries, ring, params);
}

int __wrap_io_uring_submit(io_uring* ring) {
  return faults().refused_submit.strikes() ? -EAGAIN : __real_io_uring_submit(ring);
}

ssize_t __wrap_send(int fd, const void* data, std::size_t size, int flags) {
  return __real_send(fd, data, faults().short_transfer.strikes() ? (size + 1) / 2 : size, flags);
}

ssize_t __wrap_recv(int fd, void* buffer, std::size_t size, int flags) {
  if (!faults().short_transfer.strikes()) return __real_recv(fd, buffer, size, flags);
  errno = EINTR;
  return -1;
}

// A read from a stream is cut short, or else interrupted. A datagram, which comes with its sender's
// name, would lose the rest.
ssize_t __wrap_recvmsg(int fd, msghdr* message, int flags) {
  if (!faults().short_transfer.strikes()) return __real_recvmsg(fd, message, flags);
  if (message->msg_name != nullptr || message->msg_iovlen != 1 ||
      faults().short_transfer.count % 2 == 0) {
    errno = EINTR;
    return -1;
  }
  std::size_t& size = message->msg_iov->iov_len;
  const std::size_t whole = std::exchange(size, (size + 1) / 2);
  const ssize_t count = __real_recvmsg(fd, message, flags);
  size = whole;
  return count;
}
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming,misc-use-internal-linkage)
