// this_fiber::worker(), and PinGuard, which keeps its answer true.
//
// Programs index data by that number, and rely on its being one fiber's from one wait to the next.
// A spare runs beside the worker that it stands in for, so a fiber that asks there first goes to a
// worker. It cannot simply queue for one, which might be stuck on a lock that the fiber holds.
//
// A guard pins its fiber where it is, even on a spare. Only in a program that has asked for a
// number does it go to a worker first, since it could not go there later without breaking the pin.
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

// Returns on that worker, or anywhere after `patience`.
void try_to_reach(WorkerId worker, Duration patience) noexcept {
  Waiter waiter;
  std::shared_ptr<Guest> guest;
  const auto show = [&guest](Waiter* shown) {
    if (!guest) return;
    const std::lock_guard lock{guest->lock};
    guest->waiter = shown;
  };
  try {
    guest = std::make_shared<Guest>();
    show(&waiter);
    spawn({.priority = Priority::high, .worker = index(worker)}, [guest] {
      fetch_guest(*guest);
    }).detach();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the spare may be dismissed
  }
  static_cast<void>(block(Awaiting::time, waiter, Interrupt::none, from_now(patience)));
  show(nullptr);
}

[[gnu::noinline]] void leave_spare_if_possible(Fiber& self) noexcept {
  const Scheduler& scheduler = *self.scheduler;
  Duration patience = tuning::spare_after;
  while (Worker::current()->is_spare() && !self.pinned && !self.is_in_listener) {
    const WorkerId best = core::least_stuck_worker(scheduler.shared);
    if (scheduler.remote(best).is_stuck(current_time(), tuning::deadlocked_after)) break;
    try_to_reach(best, patience += patience / 4);
    self.pinned = false;
  }
}

}  // namespace
}  // namespace detail

unsigned this_fiber::worker() {
  const detail::Worker& worker = detail::require_fiber("this_fiber::worker()");
  if (auto& has_told = worker.scheduler().has_told_worker_numbers; !has_told.get())
    has_told.set(true);
  if (worker.is_spare()) detail::leave_spare_if_possible(*worker.running());
  return index(detail::Worker::current()->core.remote.number.get());
}

PinGuard::PinGuard()
    : fiber_{detail::require_fiber("hearth::PinGuard's constructor").running()},
      was_pinned_{fiber_->pinned} {
  if (fiber_->scheduler->has_told_worker_numbers.get() && detail::Worker::current()->is_spare()) {
    detail::leave_spare_if_possible(*fiber_);
  }
  fiber_->pinned = true;
}

PinGuard::~PinGuard() { fiber_->pinned = was_pinned_; }

}  // namespace hearth
