#include <hearth/detail/wait_queue.hpp>
#include <hearth/ticker.hpp>
#include <stdexcept>

namespace hearth {

void Ticker::start() {
  if (period_ <= detail::Duration::zero()) {
    throw std::invalid_argument{"hearth: a Ticker's period must be more than zero"};
  }
  next_ = detail::from_now(period_);
}

Result<std::uint64_t> Ticker::wait() noexcept {
  const detail::GiveWayAfter fairness;
  if (const std::errc error = detail::interruption(); error != detail::no_error) return error;
  detail::Instant now = detail::current_time();
  if (now < next_) {
    detail::Waiter alone;
    const std::errc ended =
        block(detail::Awaiting::time, alone, detail::Interrupt::cancel_or_deadline, next_);
    now = detail::current_time();
    if (now < next_) return ended;
  }
  const detail::Duration::rep missed = (now - next_) / period_;
  next_ = detail::later_by(next_ + (missed * period_), period_);
  return static_cast<std::uint64_t>(missed) + 1;
}

}  // namespace hearth
