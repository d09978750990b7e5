#include "sim/timeline.hpp"

#include <utility>

namespace bench::sim {

Timeline::Thread& Timeline::start(std::function<void()> body) {
  Thread& thread = threads_.emplace_back();
  thread.body_ = std::move(body);
  thread.stack_ = &stacks_.make(detail::stack_class_for(1U << 18U, ""), unused_pool_);
  thread.context_ = detail::Switcher::prepare(*thread.stack_, &enter);
  wake(thread, now_);
  return thread;
}

// An event is stale if its thread has been woken for an earlier one.
void Timeline::run_until(Instant end) {
  for (end_ = end; !events_.empty() && events_.top().time < end;) {
    const Event event = events_.top();
    events_.pop();
    Thread& thread = *event.thread;
    if (event.time != thread.resumes_at_) continue;
    now_ = std::exchange(thread.resumes_at_, never);
    running_ = &thread;
    thread.context_ = switcher.jump(thread.context_, *thread.stack_, *this, false).fctx;
    if (!thread.body_) detail::Switcher::retire(*thread.stack_);
    if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
  }
  now_ = end;
}

void Timeline::sleep_until(Instant time) noexcept {
  if (time < end_ && (events_.empty() || time < events_.top().time)) {
    now_ = std::max(now_, time);
    return;
  }
  wake(*running_, time);
  leave(false);
}

void Timeline::wake(Thread& sleeper, Instant time) {
  if (time >= sleeper.resumes_at_ || !sleeper.body_) return;
  sleeper.resumes_at_ = std::max(time, now_);
  events_.push({sleeper.resumes_at_, ++posted_, &sleeper});
}

void Timeline::enter(detail::Transfer transfer) noexcept {
  detail::Switcher::arrive();
  Timeline& self = *static_cast<Timeline*>(transfer.data);
  self.main_ = transfer.fctx;
  try {
    self.running_->body_();
  } catch (...) {
    self.failure_ = std::current_exception();
  }
  self.running_->body_ = nullptr;
  self.leave(true);
}

void Timeline::leave(bool for_good) noexcept {
  main_ = switcher.jump(main_, switcher.home(), *this, for_good).fctx;
}

}  // namespace bench::sim
