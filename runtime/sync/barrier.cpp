#include <hearth/barrier.hpp>
#include <hearth/options.hpp>
#include <mutex>
#include <stdexcept>
#include <utility>

namespace hearth {

Barrier::Barrier(std::size_t count, std::function<void()> on_completion)
    : on_completion_{std::move(on_completion)}, participants_{count} {
  if (count == 0 || count > unbounded / 2)
    throw std::invalid_argument{"hearth: a Barrier's count must be at least 1"};
}

Result<bool> Barrier::arrive_and_wait() {
  const detail::EndsElsewhere if_checked;
  std::unique_lock lock{mutex_};
  require_participants();
  if (const std::errc error = detail::interruption(); error != detail::no_error)
    return {unexpect, error};
  ++waiting_;
  if (end_phase_if_due()) return true;
  const Result<void> ended =
      phase_ended_.wait(lock, [this, own = phase_] { return phase_ != own; });
  if (ended) return false;
  --waiting_;
  return {unexpect, ended.error()};
}

void Barrier::arrive_and_drop() {
  const std::lock_guard lock{mutex_};
  require_participants();
  --participants_;
  end_phase_if_due();
}

void Barrier::require_participants() const {
  if (participants_ == 0)
    throw std::logic_error{"hearth: this Barrier's participants have all dropped out"};
}

// The waiters cannot return until the lock is released, so the completion may come last.
bool Barrier::end_phase_if_due() {
  if (waiting_ != participants_) return false;
  waiting_ = 0;
  ++phase_;
  phase_ended_.notify_all();
  if (on_completion_) on_completion_();
  return true;
}

}  // namespace hearth
