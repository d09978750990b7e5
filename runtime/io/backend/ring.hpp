// An io_uring that makes several sends in one system call.
//
// None of them may wait, so nothing is pending between two calls. A request that waits in a ring is
// finished on the thread that submitted it: it interrupts that thread's other system calls, and
// cannot be taken over while the thread is stuck in the kernel.
#pragma once

#include <liburing.h>
#include <sys/socket.h>

#include <cerrno>
#include <hearth/detail/wait_queue.hpp>
#include <span>

#include "io/result.hpp"

namespace hearth::detail {

// A fiber's wait for its message to be sent along with others.
struct BatchedSend : Waiter {
  int fd = -1;
  unsigned batch = 0;  // how many went together
  const msghdr* message = nullptr;
  IoResult result = -EAGAIN;
};

class Ring {
 public:
  explicit Ring(unsigned entries);  // throws std::system_error
  Ring(const Ring&) = delete;
  Ring& operator=(const Ring&) = delete;
  ~Ring();

  // For one thread at a time. A send that the kernel will not take keeps its result of -EAGAIN.
  void send(std::span<BatchedSend* const> waits) noexcept;

 private:
  io_uring ring_{};
};

}  // namespace hearth::detail
