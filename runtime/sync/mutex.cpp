#include <hearth/mutex.hpp>

namespace hearth {
namespace {

// A newcomer may take a free lock ahead of a woken waiter, which keeps a busy lock from costing a
// switch for every use. A waiter that has lost that way once is handed the lock instead.
struct Contender : detail::Waiter {
  explicit Contender(bool lost_before) noexcept : wants_handover{lost_before} {}

  bool wants_handover;
};

}  // namespace

bool Mutex::lock_contended(detail::Interrupt interrupt, detail::Instant until) noexcept {
  for (bool woken = false;; woken = true) {
    std::unique_lock guard{lock_};
    // Whoever wakes, or arrives, restores `contended` on behalf of those still waiting.
    if ((state_.exchange(locked | contended, std::memory_order_acquire) & locked) == 0) {
      if (waiters_.empty()) state_.store(locked, std::memory_order_relaxed);
      return true;
    }
    Contender self{woken};
    woken ? waiters_.push_front(self) : waiters_.push_back(self);
    if (waiters_.wait(detail::Awaiting::mutex, self, guard, interrupt, until) != detail::no_error)
      return false;
    if (self.wants_handover) return true;
  }
}

void Mutex::unlock_contended() noexcept {
  detail::Wakeup wakeup;
  const std::lock_guard guard{lock_};
  const auto* next = static_cast<Contender*>(waiters_.notify_one(wakeup));
  if (next != nullptr && next->wants_handover) {
    if (waiters_.empty()) state_.store(locked, std::memory_order_relaxed);
  } else {
    state_.store(0, std::memory_order_release);
  }
}

}  // namespace hearth
