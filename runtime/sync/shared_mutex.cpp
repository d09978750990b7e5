#include <hearth/shared_mutex.hpp>
#include <mutex>

namespace hearth {
namespace {

struct Applicant : detail::Waiter {
  explicit Applicant(bool wants_exclusive) noexcept : exclusive{wants_exclusive} {}

  bool exclusive;
};

bool wants_exclusive(detail::Waiter& waiter) noexcept {
  return static_cast<Applicant&>(waiter).exclusive;
}

}  // namespace

bool SharedMutex::has_room(bool exclusive) const noexcept {
  return holders_ == 0 || (!exclusive && !exclusive_);
}

void SharedMutex::enter(bool exclusive) noexcept {
  exclusive_ = exclusive;
  ++holders_;
}

void SharedMutex::admit_waiters(detail::Wakeups& wakeups) noexcept {
  waiters_.notify_while(
      wakeups, [this](detail::Waiter& next) { return has_room(wants_exclusive(next)); },
      [this](detail::Waiter& next) { enter(wants_exclusive(next)); });
}

bool SharedMutex::try_acquire(bool exclusive) noexcept {
  const std::lock_guard guard{lock_};
  const bool free = waiters_.empty() && has_room(exclusive);
  if (free) enter(exclusive);
  return free;
}

bool SharedMutex::acquire(bool exclusive, detail::Interrupt interrupt,
                          detail::Instant until) noexcept {
  detail::give_way();
  detail::Wakeups wakeups;
  std::unique_lock guard{lock_};
  if (waiters_.empty() && has_room(exclusive)) {
    enter(exclusive);
    return true;
  }
  Applicant self{exclusive};
  waiters_.push_back(self);
  if (waiters_.wait(detail::Awaiting::shared_mutex, self, guard, interrupt, until) ==
      detail::no_error)
    return true;
  guard.lock();
  admit_waiters(wakeups);  // a writer that gives up may have been all that held readers back
  return false;
}

void SharedMutex::release() noexcept {
  detail::Wakeups wakeups;
  const std::lock_guard guard{lock_};
  --holders_;
  admit_waiters(wakeups);
}

}  // namespace hearth
