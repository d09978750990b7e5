// An io_uring that several threads may submit to and harvest.
//
// It has the default flags. With COOP_TASKRUN or DEFER_TASKRUN, a completion waits for the thread
// that submitted it to enter the kernel, and a stuck worker's I/O could not be taken over.
#pragma once

#include <liburing.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <hearth/detail/spin_lock.hpp>
#include <hearth/detail/time.hpp>
#include <mutex>
#include <span>

namespace hearth::detail {

class Ring {
 public:
  struct Completion {
    std::uint64_t tag;
    std::int32_t result;
    std::uint32_t flags;
  };

  explicit Ring(unsigned entries);  // throws std::system_error
  Ring(const Ring&) = delete;
  Ring& operator=(const Ring&) = delete;
  ~Ring() { io_uring_queue_exit(&ring_); }

  // Whether a receive may be told to skip its first attempt.
  [[nodiscard]] bool can_poll_first() const noexcept { return can_poll_first_; }

  // Queues the request that `prepare` writes. Fails if the queue is full and the kernel refuses to
  // empty it, which harvesting cures.
  template <class Prepare>
  bool push(std::uint64_t tag, Prepare prepare) noexcept {
    const std::lock_guard lock{submit_lock_};
    io_uring_sqe* request = io_uring_get_sqe(&ring_);
    if (request == nullptr) [[unlikely]] {
      submit_locked();
      request = io_uring_get_sqe(&ring_);
      if (request == nullptr) return false;
    }
    prepare(request);
    request->user_data = tag;
    // Releases the request's memory to harvest(), across a kernel that sanitizers cannot see.
    pushed_.store(pushed_.load(std::memory_order_relaxed) + 1, std::memory_order_release);
    return true;
  }

  [[nodiscard]] unsigned unsubmitted() const noexcept {
    const unsigned submitted = submitted_.load(std::memory_order_acquire);
    return pushed_.load(std::memory_order_relaxed) - submitted;
  }

  void submit() noexcept {
    const std::lock_guard lock{submit_lock_};
    submit_locked();
  }

  [[nodiscard]] bool has_completions() const noexcept {
    return load(ring_.cq.ktail) != load(ring_.cq.khead) || has_overflowed();
  }

  // One thread at a time. Returns the part of `into` that it filled.
  std::span<Completion> harvest(std::span<Completion> into) noexcept;

  // Sleeps until there is a completion or the time is up.
  void wait(Duration limit) const noexcept;

 private:
  static unsigned load(unsigned* shared) noexcept {
    return std::atomic_ref{*shared}.load(std::memory_order_acquire);
  }

  [[nodiscard]] bool has_overflowed() const noexcept {
    return (load(ring_.sq.kflags) & IORING_SQ_CQ_OVERFLOW) != 0;
  }

  void submit_locked() noexcept;

  io_uring ring_{};
  unsigned wait_flags_ = IORING_ENTER_GETEVENTS | IORING_ENTER_EXT_ARG;
  bool can_poll_first_ = false;
  SpinLock submit_lock_;
  std::atomic<unsigned> pushed_{0};
  std::atomic<unsigned> submitted_{0};
};

}  // namespace hearth::detail
