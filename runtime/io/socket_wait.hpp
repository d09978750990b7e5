// Where a fiber waits for a socket.
#pragma once

#include "io/backend/backend.hpp"
#include "sched/wait.hpp"

namespace hearth::detail {

// For the length of the running fiber's wait for a socket. One that has been visiting homes goes
// back to the worker that it left, so that its connection stays put, and does not burden theirs.
// For the same reason, one on a spare waits at the worker for which that stands in.
class SocketWait {
 public:
  explicit SocketWait(const Worker& worker) noexcept : fiber_{*worker.running()} {
    worker.refuse_if_forked();
    if (fiber_.left != no_worker && fiber_.home == nullptr) [[unlikely]] {
      const WorkerId left = std::exchange(fiber_.left, no_worker);
      if (!fiber_.pinned) fiber_.record.last = left;
    }
    if (!fiber_.pinned) fiber_.record.last = worker_of(fiber_);
  }
  SocketWait(const SocketWait&) = delete;
  SocketWait& operator=(const SocketWait&) = delete;
  ~SocketWait() { fiber_.record.last = Worker::current()->core.id; }

  // The descriptors of a fiber of high priority go ahead of the others that are ready.
  [[nodiscard]] const std::shared_ptr<EpollSet>& set() const noexcept {
    const auto& backend =
        static_cast<Backend&>(*fiber_.scheduler->remote(worker_of(fiber_)).poller);
    return backend.set(fiber_.priority == Priority::high);
  }

 private:
  static WorkerId worker_of(const Fiber& fiber) noexcept {
    return fiber.scheduler->remote(fiber.record.last).number.get();
  }

  Fiber& fiber_;
};

}  // namespace hearth::detail
