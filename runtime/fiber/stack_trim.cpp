#include "fiber/stack_trim.hpp"

#include <optional>

#include "os/mapping.hpp"

namespace hearth::detail {
namespace {

struct Borrowed {
  Fiber* fiber;
  WaitWord::Loan loan;
};

// The fiber that waits, which may be one that `root` runs as a call. A caller's lock keeps its
// callee alive, and so does a callee's own lock while it has a callee.
std::optional<Borrowed> borrow_innermost(Fiber& root) noexcept {
  std::unique_lock<SpinLock> callers;
  for (Fiber* fiber = &root; fiber != nullptr;) {
    if (const auto loan = fiber->word.borrow()) return Borrowed{fiber, *loan};
    std::unique_lock own{fiber->lock};
    fiber = fiber->callee;
    if (fiber != nullptr) callers.swap(own);
  }
  return std::nullopt;
}

void release_below(Stack& stack, const void* lowest_in_use) noexcept {
  const std::ptrdiff_t unused = static_cast<const std::byte*>(lowest_in_use) - stack.low;
  if (std::exchange(stack.users, 1) > 1 && unused > 0) {
    os::release_pages({stack.low, static_cast<std::size_t>(unused)});
  }
}

// Nothing runs on a caller's stack before its callee has ended.
void trim_and_return(const Borrowed& borrowed) noexcept {
  constexpr std::size_t frames_of_a_call = 4096;  // at most, below Stack::calling_frame
  Fiber& fiber = *borrowed.fiber;
  release_below(*fiber.stack, fiber.saved);
  for (const Fiber* caller = fiber.caller; caller != nullptr; caller = caller->caller) {
    release_below(*caller->stack, caller->stack->calling_frame - frames_of_a_call);
  }
  if (!fiber.word.park(borrowed.loan.ticket, borrowed.loan.interruptible)) resume(fiber);
}

}  // namespace

// The trimmed fibers are the registry's oldest, since one that must be tried again goes to the back.
bool trim_waiting_stacks(Registry& registry) noexcept {
  bool met_new = false;
  std::optional<Borrowed> borrowed;
  registry.walk(
      [&](Fiber& fiber) {
        if (fiber.age == Fiber::Age::trimmed) return Registry::Step::stop;
        if (std::exchange(fiber.age, Fiber::Age::seen) == Fiber::Age::unseen) {
          met_new = true;
          return Registry::Step::next;
        }
        borrowed = borrow_innermost(fiber);
        if (!borrowed) return Registry::Step::move_to_back;
        fiber.age = Fiber::Age::trimmed;
        return Registry::Step::next;
      },
      [&] {
        if (const auto held = std::exchange(borrowed, std::nullopt)) trim_and_return(*held);
      });
  return met_new;
}

}  // namespace hearth::detail
