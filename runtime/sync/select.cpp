#include <algorithm>
#include <hearth/select.hpp>
#include <utility>

#include "policy/dice.hpp"
#include "sched/worker.hpp"

namespace hearth::detail {
namespace {

using Choices = std::span<Choice*>;

// Holds the locks of all the channels, taken once each and in the order of their addresses.
class AllLocked {
 public:
  explicit AllLocked(std::span<SpinLock*> sorted) noexcept : locks_{sorted} {
    for (SpinLock* lock : locks_) lock->lock();
  }
  AllLocked(const AllLocked&) = delete;
  AllLocked& operator=(const AllLocked&) = delete;
  ~AllLocked() {
    for (SpinLock* lock : locks_) lock->unlock();
  }

 private:
  std::span<SpinLock*> locks_;
};

// The dice are the worker's or the thread's, and are not used across a switch.
[[gnu::noinline]] std::size_t random_below(std::size_t bound) noexcept {
  constinit thread_local policy::Dice plain_threads;
  Worker* worker = Worker::current();
  return (worker != nullptr ? worker->core.list.dice : plain_threads).below(bound);
}

// Completes one choice, or else queues them all for one wait if it may. They are tried in a random
// order: from a random start, a choice would also get the turns of the idle ones before it.
Choice* complete_or_queue(Choices choices, std::span<SpinLock*> locks, bool may_wait) {
  Wakeup wakeup;
  const AllLocked locked{locks};
  for (Choices untried = choices; !untried.empty(); untried = untried.subspan(1)) {
    std::swap(untried.front(), untried[random_below(untried.size())]);
    if (untried.front()->complete(wakeup)) return untried.front();
  }
  for (Choice* choice : may_wait ? choices : Choices{}) choice->party().wait_in(*choice->queue);
  return nullptr;
}

Result<Choice*> decide(Choices choices, std::span<SpinLock*> locks, bool may_wait) {
  const GiveWayAfter fairness;
  for (;;) {
    if (const std::errc error = may_wait ? interruption() : no_error; error != no_error)
      return error;
    if (Choice* done = complete_or_queue(choices, locks, may_wait)) return done;
    if (!may_wait) return std::errc::operation_would_block;

    const std::errc error =
        block(Awaiting::select, choices.front()->party(), Interrupt::cancel_or_deadline);
    Choice* chosen = nullptr;
    for (Choice* choice : choices) {
      if (choice->party().notified) {
        chosen = choice;
      } else {
        WaitQueue::leave(choice->queue, choice->lock, choice->party());
      }
    }
    if (chosen == nullptr) return error;
    if (chosen->party().is_over()) return chosen;
  }
}

}  // namespace

Result<std::size_t> choose(Choices choices, std::span<SpinLock*> locks, bool may_wait) {
  for (std::size_t i = 0; i < choices.size(); ++i) {
    choices[i]->position = i;
    locks[i] = choices[i]->lock;
  }
  std::ranges::sort(locks);
  locks = locks.first(locks.size() - std::ranges::unique(locks).size());
  return decide(choices, locks, may_wait).transform([](Choice* chosen) {
    chosen->handle();
    return chosen->position;
  });
}

}  // namespace hearth::detail
