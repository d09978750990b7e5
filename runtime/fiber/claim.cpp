// Ending a wait on a notifier's behalf. See wait_queue.hpp.
#include <hearth/detail/wait_queue.hpp>

#include "fiber/cancel.hpp"

namespace hearth::detail {

bool claim(Waiter& waiter) noexcept {
  const WaitWord::Claim outcome = waiter.context->word.claim(waiter.ticket);
  if (outcome == WaitWord::Claim::lost) return false;
  waiter.notified = true;
  waiter.parked = outcome == WaitWord::Claim::parked;
  return true;
}

[[gnu::flatten]] void wake(Waiter& waiter) noexcept {
  Context& context = *waiter.context;
  if (waiter.parked || context.word.finish_claim()) resume(context);
}

}  // namespace hearth::detail
