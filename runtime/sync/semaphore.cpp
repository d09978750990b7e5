#include <algorithm>
#include <cstdint>
#include <hearth/semaphore.hpp>
#include <mutex>

namespace hearth {

Result<void> Semaphore::acquire_by(detail::Instant until) noexcept {
  const detail::GiveWayAfter fairness;
  if (const std::errc error = detail::interruption(); error != detail::no_error) return error;
  std::unique_lock guard{lock_};
  if (permits_ > 0) {
    --permits_;
    return {};
  }
  detail::Waiter self;
  waiters_.push_back(self);
  return waiters_.wait(detail::Awaiting::semaphore, self, guard,
                       detail::Interrupt::cancel_or_deadline, until);
}

bool Semaphore::try_acquire() noexcept {
  const detail::GiveWayAfter fairness;
  const std::lock_guard guard{lock_};
  if (permits_ == 0) return false;
  --permits_;
  return true;
}

void Semaphore::release(std::size_t count) noexcept {
  detail::Wakeups wakeups;
  const std::lock_guard guard{lock_};
  permits_ += std::min(count, SIZE_MAX - permits_);
  waiters_.notify_while(
      wakeups, [this](detail::Waiter& /*next*/) { return permits_ > 0; },
      [this](detail::Waiter& /*next*/) { --permits_; });
}

}  // namespace hearth
