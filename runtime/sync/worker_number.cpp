// this_fiber::worker().
//
// Programs index data by that number, and rely on its being one fiber's from one wait to the next.
// A spare runs beside the worker that it stands in for, so a fiber that asks there first goes to a
// worker. It cannot simply queue for one, which might be stuck on a lock that the fiber holds.
#include <hearth/task.hpp>
#include <hearth/this_fiber.hpp>
#include <memory>
#include <mutex>

#include "core/spares.hpp"
#include "sched/wait.hpp"

namespace hearth {
namespace detail {
namespace {

struct Guest {
  SpinLock lock;
  Waiter* waiter = nullptr;
};

// On the worker to which the guest is invited. Only a fiber that has stopped may be pinned.
void fetch_guest(Guest& guest) noexcept {
  Wakeup wakeup;
  const std::lock_guard lock{guest.lock};
  if (guest.waiter == nullptr || !wakeup.claim(*guest.waiter) || !guest.waiter->parked) return;
  auto& fiber = static_cast<Fiber&>(*guest.waiter->context);
  fiber.pinned = true;
  fiber.record.last = Worker::current()->core.id;
}

// Returns on that worker, or anywhere once it has waited for a while.
void try_to_reach(WorkerId worker, Fiber& self) {
  const auto guest = std::make_shared<Guest>();
  spawn({.priority = Priority::high, .worker = index(worker)}, [guest] {
    fetch_guest(*guest);
  }).detach();
  Waiter waiter;
  const auto show = [&](Waiter* shown) {
    const std::lock_guard lock{guest->lock};
    guest->waiter = shown;
  };
  show(&waiter);
  static_cast<void>(block(Awaiting::time, waiter, Interrupt::none, from_now(tuning::stuck_after)));
  show(nullptr);
  self.pinned = false;
}

[[gnu::noinline]] Worker& leave_spare_if_possible(Scheduler& scheduler, Fiber& self) {
  while (scheduler.topology().is_spare(Worker::current()->core.id) && !self.is_in_listener) {
    const WorkerId best = core::least_stuck_worker(scheduler.shared);
    if (scheduler.remote(best).is_stuck(current_time(), tuning::deadlocked_after)) break;
    try_to_reach(best, self);
  }
  return *Worker::current();
}

}  // namespace
}  // namespace detail

unsigned this_fiber::worker() {
  detail::Worker* worker = &detail::require_fiber("this_fiber::worker()");
  if (worker->scheduler().topology().is_spare(worker->core.id)) [[unlikely]] {
    worker = &detail::leave_spare_if_possible(worker->scheduler(), *worker->running());
  }
  return index(worker->core.remote.number.get());
}

}  // namespace hearth
