// The fastest kind of io_uring, which only the thread that made it can use.
#pragma once

#include <liburing.h>

#include <array>
#include <cstdint>
#include <cstdlib>
#include <iostream>
#include <span>

#include "common/job.hpp"

namespace bench {

class DeferredRing {
 public:
  static constexpr std::uint16_t poll_first = 1;  // IORING_RECVSEND_POLL_FIRST

  DeferredRing() {
    constexpr unsigned single_issuer_deferred = (1U << 12U) | (1U << 13U);
    if (io_uring_queue_init(8192, &ring_, single_issuer_deferred) < 0) {
      std::cerr << "it needs the io_uring of Linux 6.1\n";
      std::_Exit(cannot_run);
    }
  }

  [[nodiscard]] int fd() const noexcept { return ring_.ring_fd; }

  // To be prepared by the caller.
  io_uring_sqe* next(std::uint64_t tag) noexcept {
    if (io_uring_sq_space_left(&ring_) == 0) io_uring_submit(&ring_);
    io_uring_sqe* entry = io_uring_get_sqe(&ring_);
    entry->user_data = tag;
    return entry;
  }

  // Calls `finish` with the tag and the result of each completion.
  template <class Finish>
  void submit_and_wait(Finish finish) {
    io_uring_submit_and_wait(&ring_, 1);
    const unsigned count = io_uring_peek_batch_cqe(&ring_, done_.data(), batch);
    for (const io_uring_cqe* each : std::span{done_}.first(count))
      finish(each->user_data, each->res);
    io_uring_cq_advance(&ring_, count);
  }

 private:
  static constexpr unsigned batch = 256;

  io_uring ring_{};
  std::array<io_uring_cqe*, batch> done_{};
};

}  // namespace bench
