#include <hearth/detail/lock_core.hpp>
#include <mutex>

#include "sched/reminders.hpp"
#include "sched/wait.hpp"

namespace hearth::detail {
namespace {

// What must be free for the caller to run, and its rank there. Of two waiters with one runner, the
// second cannot run while the first is held up.
std::uintptr_t runner_of_caller() noexcept {
  const Worker* worker = fiber_worker();
  if (worker == nullptr) return 0;
  const Fiber& self = *worker->running();
  const void* place = &worker->scheduler();
  if (self.pinned || !worker->core.policy().steal) place = worker;
  return reinterpret_cast<std::uintptr_t>(place) + policy::rank(self.priority);
}

}  // namespace

// NOLINTNEXTLINE(misc-multiple-inheritance,cppcoreguidelines-virtual-class-destructor): on a stack
struct LockCore::Applicant final : Waiter, Reminder {
  enum class Standing : std::uint8_t { newcomer, in_line, owed };

  Applicant(LockCore& wanted, Hold how) noexcept : Waiter{Unarmed{}}, core{wanted}, hold{how} {}

  static Applicant& of(Waiter& waiter) noexcept { return static_cast<Applicant&>(waiter); }

  bool try_to_act(Wakeups& wakeups) noexcept override { return core.pass_over(*this, wakeups); }

  WaitQueue& queue() noexcept { return standing == Standing::owed ? core.owed_ : core.line_; }

  LockCore& core;
  Hold hold;
  Standing standing = Standing::newcomer;
  bool is_watched = false;
  ListLink<Applicant> offer;
};

struct LockCore::OfferLink {
  static ListLink<Applicant>& of(Applicant& applicant) noexcept { return applicant.offer; }
};

bool LockCore::wait_in_line(Hold hold, Awaiting what, Interrupt interrupt, Instant until) noexcept {
  Applicant self{*this, hold};
  while (!enter_or_queue(self)) {
    if (block(what, self, interrupt, until) != no_error) {
      leave_line(self);
      return false;
    }
    if (self.standing == Applicant::Standing::owed) break;
  }
  return true;
}

bool LockCore::enter_or_queue(Applicant& self) noexcept {
  using Standing = Applicant::Standing;
  Wakeups wakeups;
  const std::lock_guard guard{lock_};
  if (offered_.contains(self)) offered_.remove(self);
  if (self.is_watched && self.context->is_fiber)
    static_cast<Fiber*>(self.context)->scheduler->reminders().cancel(self);

  const std::uint32_t state = state_.fetch_or(barred, std::memory_order_acquire);
  const bool is_new = self.standing == Standing::newcomer;
  // Readers that were woken together may wait for each other, so no writer must come between them.
  const bool joins_readers = !is_new && self.hold == shared;
  const bool may_pass = is_new ? (state & barred) == 0 : joins_readers || owed_.empty();
  const bool enters = may_pass && has_room(state, self.hold);
  if (enters) {
    state_.fetch_add(self.hold, std::memory_order_relaxed);
  } else {
    const std::uintptr_t runner = runner_of_caller();
    if (line_.empty() && offered_.empty()) {
      runner_ = runner;
      has_several_runners_ = false;
    }
    has_several_runners_ |= runner != runner_;
    self.standing = is_new ? Standing::in_line : Standing::owed;
    self.arm();
    joins_readers ? owed_.push_front(self) : self.queue().push_back(self);
  }
  advance(wakeups);
  return enters;
}

// A writer that gives up may have been all that held readers back.
void LockCore::leave_line(Applicant& self) noexcept {
  Wakeups wakeups;
  const std::lock_guard guard{lock_};
  self.queue().withdraw(self);
  state_.fetch_or(barred, std::memory_order_relaxed);
  advance(wakeups);
}

void LockCore::release_to_waiters(Hold hold) noexcept {
  Wakeups wakeups;
  const std::lock_guard guard{lock_};
  const bool is_barred = (state_.load(std::memory_order_relaxed) & barred) != 0;
  state_.fetch_sub(hold, std::memory_order_release);
  if (is_barred) advance(wakeups);
}

// Newcomers are barred on entry, so whatever room it sees stays.
void LockCore::advance(Wakeups& wakeups) noexcept {
  const auto fits = [this](Waiter& next) {
    return has_room(state_.load(std::memory_order_acquire), Applicant::of(next).hold);
  };
  owed_.notify_while(wakeups, fits, [this](Waiter& next) {
    state_.fetch_add(Applicant::of(next).hold, std::memory_order_relaxed);
  });
  if (!owed_.empty()) return;

  // One writer at a time, or readers up to the next writer.
  const auto is_next = [&](Waiter& next) {
    return fits(next) && (offered_.empty() ||
                          (offered_.back()->hold == shared && Applicant::of(next).hold == shared));
  };
  line_.notify_while(wakeups, is_next,
                     [this](Waiter& next) { offered_.push_back(Applicant::of(next)); });
  if (!line_.empty() && offered_.empty()) return;
  if (!line_.empty() && has_several_runners_) watch_offers();
  state_.fetch_and(~barred, std::memory_order_relaxed);
}

// The kernel sees to it that a plain thread answers.
void LockCore::watch_offers() noexcept {
  for (Applicant* each = offered_.back(); each != nullptr && !each->is_watched;
       each = each->offer.previous) {
    each->is_watched = true;
    if (each->context->is_fiber)
      static_cast<Fiber*>(each->context)->scheduler->remind(*each, tuning::lock_offer_timeout);
  }
}

// Nobody knows which of the others can run, so each is woken as though it had been offered the
// lock. That happens to a waiter once at most.
bool LockCore::pass_over(Applicant& absent, Wakeups& wakeups) noexcept {
  const std::unique_lock guard{lock_, std::try_to_lock};
  if (!guard) return false;
  if (!offered_.contains(absent)) return true;
  while (Applicant* each = offered_.front()) offered_.remove(*each);
  line_.notify_all(wakeups);
  return true;
}

}  // namespace hearth::detail
