#include <hearth/event.hpp>
#include <hearth/options.hpp>
#include <mutex>
#include <stdexcept>

namespace hearth {

void WaitGroup::add(std::size_t count) {
  if (count > unbounded / 2) {
    throw std::logic_error{"hearth: WaitGroup::add() was given a negative count; call done()"};
  }
  const std::lock_guard guard{lock_};
  count_ += count;
}

void WaitGroup::done() {
  detail::Wakeups wakeups;
  const std::lock_guard guard{lock_};
  if (count_ == 0)
    throw std::logic_error{"hearth: WaitGroup::done() was called more often than add()"};
  if (--count_ == 0) waiters_.notify_all(wakeups);
}

void WaitGroup::assign(std::size_t count) noexcept {
  detail::Wakeups wakeups;
  const std::lock_guard guard{lock_};
  count_ = count;
  if (count_ == 0) waiters_.notify_all(wakeups);
}

std::size_t WaitGroup::count() const noexcept {
  const std::lock_guard guard{lock_};
  return count_;
}

Result<void> WaitGroup::wait_by(detail::Instant until) noexcept {
  const detail::GiveWayAfter fairness;
  if (const std::errc error = detail::interruption(); error != detail::no_error) return error;
  std::unique_lock guard{lock_};
  if (count_ == 0) return {};
  detail::Waiter self;
  waiters_.push_back(self);
  return waiters_.wait(detail::Awaiting::event, self, guard, detail::Interrupt::cancel_or_deadline,
                       until);
}

}  // namespace hearth
