#include "io/backend/ring.hpp"

#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>

#include "os/error.hpp"
#include "os/own_descriptors.hpp"
#include "os/valgrind.hpp"

namespace hearth::detail {
namespace {

void prepare(io_uring_sqe* request, BatchedSend& wait) noexcept {
  constexpr int flags = MSG_DONTWAIT | MSG_NOSIGNAL;
  if (const iovec& first = *wait.message->msg_iov; wait.message->msg_iovlen == 1) {
    io_uring_prep_send(request, wait.fd, first.iov_base, first.iov_len, flags);
  } else {
    io_uring_prep_sendmsg(request, wait.fd, wait.message, flags);
  }
  io_uring_sqe_set_data(request, &wait);
}

// From version 2.2, liburing keeps the number twice.
void renumber(auto& ring, int fd) noexcept {
  ring.ring_fd = fd;
  if constexpr (requires { ring.enter_ring_fd; }) ring.enter_ring_fd = fd;
}

}  // namespace

Ring::Ring(unsigned entries) {
  if (os::valgrind::is_running()) os::fail(ENOSYS, "Valgrind cannot see what an io_uring writes");
  io_uring_params params{};
  if (const int result = io_uring_queue_init_params(entries, &ring_, &params); result < 0) {
    os::fail(-result, "cannot create an io_uring");
  }
  constexpr unsigned feature_resource_tags = 1U << 10U;  // newer than some supported headers
  const bool is_recent = (params.features & feature_resource_tags) != 0;
  // A filter may allow the set-up and still forbid the use.
  const long usable =
      is_recent ? os::checked(::syscall(SYS_io_uring_enter, ring_.ring_fd, 0, 0, 0, nullptr, 0))
                : -ENOSYS;
  if (usable < 0) {
    io_uring_queue_exit(&ring_);
    os::fail(static_cast<int>(-usable),
             is_recent ? "cannot use an io_uring" : "io_uring lacks the features of Linux 5.13");
  }
  io_uring_ring_dontfork(&ring_);
  renumber(ring_, os::own_descriptors::adopt(ring_.ring_fd));
}

Ring::~Ring() {
  os::own_descriptors::disown(ring_.ring_fd);
  io_uring_queue_exit(&ring_);
}

void Ring::send(std::span<BatchedSend* const> waits) noexcept {
  for (bool is_refused = false; !waits.empty() && !is_refused;) {
    for (io_uring_sqe* request = nullptr;
         !waits.empty() && (request = io_uring_get_sqe(&ring_)) != nullptr;
         waits = waits.subspan(1)) {
      prepare(request, *waits.front());
    }
    for (int taken = io_uring_submit(&ring_); taken > 0;) {
      io_uring_cqe* completion = nullptr;
      if (io_uring_wait_cqe(&ring_, &completion) != 0) continue;
      if (auto* wait = static_cast<BatchedSend*>(io_uring_cqe_get_data(completion))) {
        wait->result = completion->res;
      }
      io_uring_cqe_seen(&ring_, completion);
      --taken;
    }
    // What is left cannot be taken back, and must not reach its buffer later.
    for (unsigned left = io_uring_sq_ready(&ring_); left > 0; --left, is_refused = true) {
      io_uring_sqe* request = &ring_.sq.sqes[(ring_.sq.sqe_tail - left) & *ring_.sq.kring_mask];
      io_uring_prep_nop(request);
      io_uring_sqe_set_data(request, nullptr);
    }
  }
}

}  // namespace hearth::detail
