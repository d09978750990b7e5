// An io_uring that makes several reads or writes in one system call.
//
// None of them may wait, so nothing is pending between two calls. A request that waits in a ring is
// finished on the thread that submitted it: it interrupts that thread's other system calls, and
// cannot be taken over while the thread is stuck in the kernel.
#pragma once

#include <liburing.h>

#include <span>

#include "io/backend/edges.hpp"

namespace hearth::detail {

class Ring {
 public:
  explicit Ring(unsigned entries);  // throws std::system_error
  Ring(const Ring&) = delete;
  Ring& operator=(const Ring&) = delete;
  ~Ring();

  // For one thread at a time. A wait that the kernel will not take keeps its result of -EAGAIN.
  void transfer(std::span<IoWait* const> waits) noexcept;

 private:
  io_uring ring_{};
};

}  // namespace hearth::detail
