#include <algorithm>
#include <hearth/select.hpp>
#include <optional>

namespace hearth::detail {
namespace {

using Choices = std::span<Choice* const>;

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

// The state is the thread's, and is not used across a switch.
[[gnu::noinline]] std::size_t random_below(std::size_t bound) noexcept {
  thread_local std::uint64_t state = 0;
  asm volatile("");
  state = (state * 6'364'136'223'846'793'005U) + 1'442'695'040'888'963'407U;
  return (state >> 33U) % bound;
}

// Completes one choice, or else queues them all for one wait if it may.
std::optional<std::size_t> complete_or_queue(Choices choices, std::span<SpinLock*> locks,
                                             bool may_wait) {
  const std::size_t first = random_below(choices.size());
  Wakeup wakeup;
  const AllLocked locked{locks};
  for (std::size_t step = 0; step < choices.size(); ++step) {
    const std::size_t i = (first + step) % choices.size();
    if (choices[i]->complete(wakeup)) return i;
  }
  for (Choice* choice : may_wait ? choices : Choices{}) {
    choice->party().arm();
    choice->queue().push_back(choice->party());
  }
  return std::nullopt;
}

Result<std::size_t> decide(Choices choices, std::span<SpinLock*> locks, bool may_wait) {
  const GiveWayAfter fairness;
  for (;;) {
    if (const std::errc error = may_wait ? interruption() : no_error; error != no_error)
      return error;
    if (const auto done = complete_or_queue(choices, locks, may_wait)) return *done;
    if (!may_wait) return std::errc::operation_would_block;

    const std::errc error =
        block(Awaiting::select, choices.front()->party(), Interrupt::cancel_or_deadline);
    std::optional<std::size_t> chosen;
    for (std::size_t i = 0; i < choices.size(); ++i) {
      if (choices[i]->party().notified) {
        chosen = i;
      } else {
        const std::lock_guard lock{choices[i]->lock()};
        choices[i]->queue().withdraw(choices[i]->party());
      }
    }
    if (!chosen) return error;
    if (choices[*chosen]->party().is_over()) return *chosen;
  }
}

}  // namespace

Result<std::size_t> choose(Choices choices, std::span<SpinLock*> locks, bool may_wait) {
  std::ranges::transform(choices, locks.begin(), [](Choice* choice) { return &choice->lock(); });
  std::ranges::sort(locks);
  locks = locks.first(locks.size() - std::ranges::unique(locks).size());
  const Result<std::size_t> chosen = decide(choices, locks, may_wait);
  if (chosen) choices[*chosen]->handle();
  return chosen;
}

}  // namespace hearth::detail
