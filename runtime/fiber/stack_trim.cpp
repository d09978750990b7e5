#include "fiber/stack_trim.hpp"

#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include "fiber/unwind.hpp"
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

// The part of a stack below `lowest_in_use`, if that is on it.
std::span<std::byte> below(const Stack& stack, const void* lowest_in_use) noexcept {
  const auto bytes =
      reinterpret_cast<std::uintptr_t>(lowest_in_use) - reinterpret_cast<std::uintptr_t>(stack.low);
  return {stack.low, bytes <= stack.bytes ? bytes : 0};
}

// Calls `use` with the unused part of the fiber's stack and of each caller's, on which nothing runs
// before the callee has ended. Returns the outermost of them.
template <class Use>
const Fiber& for_each_unused(const Fiber& waiting, Use use) noexcept {
  constexpr std::size_t frames_of_a_call = 4096;  // at most, below Stack::calling_frame
  const Fiber* fiber = &waiting;
  use(below(*fiber->stack, fiber->saved));
  while (fiber->caller != nullptr) {
    fiber = fiber->caller;
    use(below(*fiber->stack, fiber->stack->calling_frame - frames_of_a_call));
  }
  return *fiber;
}

// A fiber may wait inside a coroutine of its own, whose stack may even be one of its local arrays.
// What lies below is then in use. Frames that lead back to the fiber's first show that it is not.
bool is_on_its_own_stack(const Fiber& waiting, const Fiber& outermost) noexcept try {
  const auto frames = std::make_unique<Frames>();
  frames->capture(waiting);
  return frames->include(outermost.stack->first_frame);
} catch (const std::bad_alloc&) {
  return false;
}

void trim_and_return(const Borrowed& borrowed) noexcept {
  Fiber& fiber = *borrowed.fiber;
  bool is_worth_it = false;  // one page is as much as its own next call may touch
  const Fiber& outermost = for_each_unused(
      fiber, [&](std::span<std::byte> unused) { is_worth_it |= os::resident_pages(unused) > 1; });
  if (is_worth_it && is_on_its_own_stack(fiber, outermost))
    for_each_unused(fiber, os::release_pages);
  if (!fiber.word.park(borrowed.loan.ticket, borrowed.loan.interruptible)) resume(fiber);
}

}  // namespace

// Trimmed fibers go to the registry's front, so that a walk need not pass them.
bool trim_waiting_stacks(Registry& registry, const std::function<void()>& pause) noexcept {
  const Registry::Turn turn = registry.try_for_turn();
  if (!turn) return true;
  bool met_new = false;
  std::optional<Borrowed> borrowed;
  registry.walk(
      turn,
      [&](Fiber& fiber) {
        if (fiber.age == Fiber::Age::trimmed) return Registry::Step::stop;
        if (std::exchange(fiber.age, Fiber::Age::seen) == Fiber::Age::unseen) {
          met_new = true;
          return Registry::Step::next;
        }
        borrowed = borrow_innermost(fiber);
        if (!borrowed) return Registry::Step::next;
        fiber.age = Fiber::Age::trimmed;
        return Registry::Step::move_to_front;
      },
      [&] {
        if (const auto held = std::exchange(borrowed, std::nullopt)) trim_and_return(*held);
        pause();
      });
  return met_new;
}

}  // namespace hearth::detail
