// What I/O asks of the scheduler, and tells it, on behalf of a fiber. policy/ has the decisions.
#pragma once

#include "sched/wait.hpp"

namespace hearth::detail {

// The calling fiber has taken one item of a burst, such as a connection from a listener.
inline void note_draining() noexcept {
  if (Worker* worker = fiber_worker()) worker->core.extend_run();
}

inline policy::SendOutlook send_outlook(const Worker& worker, bool has_batch) noexcept {
  const Remote& remote = worker.core.remote;
  return {remote.waiting(), remote.mean_run.get(), has_batch};
}

// The caller reads from a socket.
inline void note_input() noexcept {
  if (const Worker* worker = fiber_worker()) worker->running()->sending.note_input();
}

// Whether the running fiber's send should wait to share a system call, as `others_do` already. A
// handoff to the other end is worth more than a small batch.
inline bool may_send_with_others(const Worker& worker, bool others_do, bool is_paired) noexcept {
  Fiber& fiber = *worker.running();
  policy::SendOutlook outlook = send_outlook(worker, others_do);
  const bool hands_off = is_paired && policy::wakes_other_end(worker.core.policy(), fiber.record);
  if (hands_off && outlook.waiting < tuning::swamped_queue) outlook.waiting = 0;
  return fiber.priority == Priority::normal &&
         has(worker.core.policy(), policy::Rule::batch_sends) &&
         fiber.sending.goes_with_others(outlook);
}

inline bool has_spares(const Worker& worker) noexcept {
  return worker.scheduler().config().spares != 0 && policy::calls_spares(worker.core.policy());
}

// Whether the running fiber's wakeup of a kernel thread should wait for the next poll. That thread
// would take the CPU from the fibers that are ready, which may have more work for it. If one of
// them then held the worker, it might take a spare to make the wakeup.
inline bool may_wake_later(const Worker& worker) noexcept {
  return worker.core.remote.waiting() != 0 && has_spares(worker) &&
         has(worker.core.policy(), policy::Rule::batch_wakes);
}

// For a batch that the calling fiber starts. No descriptor is polled until it ends.
inline Instant end_of_batch(bool is_pressing) noexcept {
  return current_time() + (is_pressing ? tuning::shortest_send_window
                                       : send_outlook(*Worker::current(), false).window());
}

// The calling fiber's send has gone in a batch of that many.
inline void note_batch(unsigned size) noexcept {
  const Worker& worker = *fiber_worker();
  Fiber& fiber = *worker.running();
  fiber.sending.note_batch(size, worker.core.now() - fiber.stopped_at);
}

// For the running fiber, at that wait for a connection's input.
inline bool wants_incoming_cpu(const Worker& worker, unsigned wait) noexcept {
  return wait % tuning::follow_period == 0 && worker.core.may_follow_packets(wait);
}

// Whether the caller, as it sends to a socket of this process, wakes that one's reader itself.
inline bool wakes_other_end() noexcept {
  const Worker* worker = fiber_worker();
  return worker != nullptr && !worker->scheduler().is_in_forked_child() &&
         policy::wakes_other_end(worker->core.policy(), worker->running()->record);
}

// It has sent to one, and woken nobody.
inline void note_unseen_wake() noexcept {
  if (Worker* worker = fiber_worker()) worker->core.placer().note_unseen_wake();
}

// Whether the running fiber's descriptors go ahead of the others that are ready.
inline bool is_urgent(const Worker& worker) noexcept {
  return worker.running()->priority == Priority::high;
}

// For the length of the running fiber's wait for a socket. One that has been visiting homes goes
// back to the worker that it left, so that its connection stays put, and does not burden theirs.
// For the same reason, one on a spare waits at the worker for which that stands in.
class SocketWait {
 public:
  explicit SocketWait(const Worker& worker) noexcept : fiber_{*worker.running()} {
    worker.refuse_if_forked();
    fiber_.awaits_socket = true;
    if (fiber_.left != no_worker && fiber_.home == nullptr) [[unlikely]] {
      const WorkerId left = std::exchange(fiber_.left, no_worker);
      if (!fiber_.pinned) fiber_.record.last = left;
    }
    if (!fiber_.pinned) fiber_.record.last = worker_of(fiber_);
  }
  SocketWait(const SocketWait&) = delete;
  SocketWait& operator=(const SocketWait&) = delete;
  ~SocketWait() {
    fiber_.awaits_socket = false;
    fiber_.record.last = Worker::current()->core.id;
  }

  [[nodiscard]] Poller& poller() const noexcept {
    return *fiber_.scheduler->remote(worker_of(fiber_)).poller;
  }

 private:
  static WorkerId worker_of(const Fiber& fiber) noexcept {
    return fiber.scheduler->remote(fiber.record.last).number.get();
  }

  Fiber& fiber_;
};

// Null on a spare, which has no back end.
inline Poller* poller_of(const Worker& worker) noexcept {
  worker.refuse_if_forked();
  return worker.is_spare() ? nullptr : worker.core.remote.poller.get();
}

}  // namespace hearth::detail
