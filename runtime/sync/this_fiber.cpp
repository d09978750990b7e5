#include <algorithm>
#include <hearth/deadline.hpp>
#include <hearth/this_fiber.hpp>

#include "os/error.hpp"
#include "sched/inheritance.hpp"
#include "sched/wait.hpp"
#include "sched/worker.hpp"

namespace hearth {
namespace detail {
namespace {

void require_owner(const Context* maker) noexcept {
  if (maker != &current_context())
    os::die("a Deadline or a Shield ended on another fiber or thread; hold none across a co_await");
}

Result<void> sleep(Worker& worker, Instant now, Instant until) {
  Fiber& self = *worker.running();
  if (const bool cancelled = self.is_cancelled(); cancelled || now >= self.deadline) {
    worker.give_way();
    return note_cut_short(self, cancelled ? std::errc::operation_canceled : std::errc::timed_out);
  }
  if (until <= now) {
    const EndsElsewhere if_checked;
    worker.yield();
    return {};
  }
  Waiter alone;
  const std::errc ended = block(Awaiting::time, alone, Interrupt::cancel_or_deadline, until);
  if (ended == std::errc::timed_out && until <= self.deadline) return {};
  return ended;
}

}  // namespace

Result<void> sleep_for(Duration span) {
  Worker& worker = require_fiber("this_fiber::sleep_for()");
  const Instant now = worker.core.clock.read();
  return sleep(worker, now, later_by(now, span));
}

Result<void> sleep_until(Instant time) {
  Worker& worker = require_fiber("this_fiber::sleep_until()");
  return sleep(worker, worker.core.clock.read(), time);
}

}  // namespace detail

bool this_fiber::is_fiber() noexcept { return detail::fiber_worker() != nullptr; }

void this_fiber::yield() {
  const detail::EndsElsewhere if_checked;
  detail::require_fiber("this_fiber::yield()").yield();
}

void this_fiber::maybe_yield() { detail::require_fiber("this_fiber::maybe_yield()").give_way(); }

bool this_fiber::cancelled() {
  return detail::require_fiber("this_fiber::cancelled()").running()->is_cancelled();
}

std::uint64_t this_fiber::id() { return detail::require_fiber("this_fiber::id()").running()->id; }

FiberStats this_fiber::stats() {
  return detail::require_fiber("this_fiber::stats()").running()->stats();
}

void Deadline::begin_for(detail::Duration span) noexcept {
  begin_until(detail::later_by(detail::current_time(), span));
}

void Deadline::begin_until(detail::Instant time) noexcept {
  context_ = &detail::current_context();
  outer_ = std::exchange(context_->deadline, std::min(context_->deadline, time));
}

Deadline::~Deadline() {
  detail::require_owner(context_);
  context_->deadline = outer_;
}

std::optional<detail::Instant> Deadline::current() noexcept {
  const detail::Context& self = detail::current_context();
  const detail::Inheritance* inheritance = self.shielded ? nullptr : detail::current_inheritance();
  const detail::Instant earliest = std::min(
      self.deadline, inheritance != nullptr ? inheritance->callers_deadline : detail::never);
  return earliest != detail::never ? std::optional{earliest} : std::nullopt;
}

std::optional<detail::Duration> Deadline::time_left() noexcept {
  const std::optional<detail::Instant> until = current();
  if (!until) return std::nullopt;
  return std::max<detail::Duration>(*until - detail::current_time(), std::chrono::milliseconds{1});
}

bool Deadline::has_passed() noexcept {
  const std::optional<detail::Instant> until = current();
  return until && detail::current_time() >= *until;
}

Shield::Shield() noexcept
    : context_{&detail::current_context()},
      outer_deadline_{std::exchange(context_->deadline, detail::never)},
      was_shielded_{std::exchange(context_->shielded, true)} {}

Shield::~Shield() {
  detail::require_owner(context_);
  context_->deadline = outer_deadline_;
  context_->shielded = was_shielded_;
}

}  // namespace hearth
