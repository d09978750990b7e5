// A worker's own side of its queues: which runnable fiber is next.
//
// A handoff goes first, and the rest in the order that they came. Each Concern suspends that rule
// for a while, so the usual choice costs one test however many there are.
#pragma once

#include "core/group.hpp"
#include "core/remote.hpp"
#include "policy/dice.hpp"
#include "policy/wakeup.hpp"

namespace hearth::detail::core {

template <class Fiber>
[[gnu::always_inline]] inline policy::Terms terms_of(const Policy& policy, const Fiber& fiber,
                                                     Duration patience, Instant now) noexcept {
  // Evening out loads must not undo a journey to a home.
  return {patience, fiber.is_at_home ? 0 : fiber.record.load(), preferred_llc(policy, fiber, now),
          fiber.serves_event, fiber.goes_first};
}

template <Host H>
class RunList {
 public:
  using Fiber = H::Fiber;

  // It follows the changes to `policy` and to `now`.
  RunList(Remote<H>& remote, const Policy& policy, const Instant& now) noexcept
      : remote_{remote}, policy_{policy}, now_{now} {}

  [[gnu::always_inline]] void push(Fiber& fiber, Duration patience) noexcept {
    if (fiber.priority != Priority::normal || fiber.goes_first || fiber.is_at_home || fiber.group)
        [[unlikely]] {
      return push_with_care(fiber, patience);
    }
    enqueue(fiber, patience);
  }

  // The next slot must be empty.
  void push_next(Fiber& fiber, Duration patience) noexcept {
    if (fiber.priority != Priority::normal) concerns_ |= priorities;
    push_next(fiber, terms_of(policy_, fiber, std::max(patience, tuning::least_patience), now_));
  }

  void push_next(Fiber& fiber, policy::Terms terms) noexcept {
    require<H>(remote_.next.empty(), "a handoff would overwrite another");
    next_priority_ = fiber.priority;
    remote_.next.put(fiber, {now_, terms}, fiber.pinned);
  }

  [[gnu::always_inline]] Fiber* pop() noexcept {
    if (concerns_ != 0) [[unlikely]] {
      return is_closed() ? nullptr : pop_with_care();
    }
    if (Fiber* next = remote_.next.take()) return next;
    served_at_ = now_;
    return remote_.queue(Priority::normal).pop();
  }

  // Whether a fiber that was not even queued may run now, as a handoff would.
  [[nodiscard]] bool admits_handoff() const noexcept {
    return concerns_ == 0 && remote_.next.empty();
  }

  // Takes a new fiber from where its spawn queued it, if it is there and may run now.
  bool take(Fiber& fiber) noexcept {
    if ((concerns_ & ~long_chain) != 0 || !remote_.next.empty()) return false;
    auto& queue = remote_.queue(Priority::normal);
    const std::uint32_t position = fiber.spawn_position.get();
    const bool is_its_turn = queue.is_front(position);
    if ((concerns_ != 0 && !is_its_turn) || !queue.take_at(position, &fiber)) return false;
    if (is_its_turn) {
      concerns_ = 0;
      served_at_ = now_;
    }
    return true;
  }

  // Makes such a fiber the next, whatever the concerns will make of that.
  void promote(Fiber& fiber, const Entity& joiner) noexcept {
    if (remote_.next.empty() &&
        remote_.queue(fiber.priority).take_at(fiber.spawn_position.get(), &fiber)) {
      fiber.serves_event = joiner.serves_event;
      push_next(fiber, Duration::zero());
    }
  }

  // For each reading of the clock.
  void review() noexcept {
    // Warm fibers must not use up a turn, or one side of the queue might never have one.
    if (is_serving_warm_)
      turn_ends_ = std::min(turn_ends_ + (now_ - served_at_), now_ + tuning::time_slice);
    if (now_ - served_at_ > tuning::time_slice / 2) {
      set(long_chain, remote_.queued() != 0 && has(policy_, policy::Rule::handoff_budget));
      served_at_ = now_;
    }
    if (now_ >= turn_ends_ && !is_serving_warm_) {
      auto& queue = remote_.queue(Priority::normal);
      set(backlog, (concerns_ & backlog) == 0 && queue.size() > 1 &&
                       now_ - queue.front_due() > tuning::tick &&
                       has(policy_, policy::Rule::events_first) &&
                       queue.first_due(Mark::serves_event));
      turn_ends_ = now_ + tuning::time_slice;
    }
  }

  // A fiber that was due at that time has been stolen for this list, where it is due afresh.
  void note_theft(Instant due, Instant now) noexcept {
    stole_at_ = now;
    stolen_wait_ = now - std::min(due, now);
  }

  // For the running fiber: how long the first of those that it would queue behind has waited. A
  // thief's own queue is short however long its victim's is, so the wait there counts too.
  [[nodiscard]] Duration wait_of_those_like(const Fiber& fiber, Instant now) noexcept {
    auto& queue = remote_.queue(fiber.priority);
    Instant due = queue.size() != 0 ? queue.front_due() : now;
    if (fiber.priority == Priority::normal && fiber.serves_event)
      due = queue.first_due(Mark::serves_event).value_or(now);
    return now - std::min(due, now) + (fiber.due == stole_at_ ? stolen_wait_ : Duration{});
  }

  // Now and then, and before each park.
  [[gnu::noinline]] void shrink() noexcept {
    for (auto& queue : remote_.queues) queue.shrink();
  }

  void restart() noexcept { served_at_ = now_; }
  [[nodiscard]] bool has_mixed_priorities() const noexcept { return (concerns_ & priorities) != 0; }

  [[nodiscard]] policy::Waiting waiting() const noexcept {
    policy::Waiting counts = remote_.queued_by_priority();
    if (!remote_.next.empty()) ++counts[policy::rank(next_priority_)];
    return counts;
  }

  // A closed list gives out nothing, but through pop_though_closed().
  [[nodiscard]] bool is_closed() const noexcept { return (concerns_ & closed) != 0; }
  void set_closed(bool on) noexcept { set(closed, on); }

  Fiber* pop_though_closed() noexcept { return pop_with_care(); }

  // From now on the dice choose among the first fibers of a priority, and there are no handoffs.
  void shuffle(std::uint64_t seed) noexcept {
    dice = policy::Dice{seed};
    set(shuffled, true);
  }

  // The running fiber is among their choices, or two fibers could only take turns.
  bool chooses_the_running_fiber() noexcept {
    return (concerns_ & shuffled) != 0 &&
           dice.below(remote_.queue(Priority::normal).size() + 2) == 0;
  }

  policy::Dice dice;

 private:
  using Mark = policy::Mark;

  enum Concern : unsigned {
    priorities = 1,  // fibers of other priorities than normal may be waiting
    long_chain = 2,  // handoffs have kept the queue waiting for their whole budget
    backlog = 4,     // the queue is slow, and in this turn those that serve events go first
    closed = 8,
    shuffled = 16,
    warm_fibers = 32,  // some that go first may be waiting
  };

  void set(Concern concern, bool on) noexcept {
    concerns_ = on ? concerns_ | concern : concerns_ & ~concern;
  }

  [[gnu::always_inline]] void enqueue(Fiber& fiber, Duration patience) noexcept {
    const policy::Offer offer{fiber.due, terms_of(policy_, fiber, patience, now_)};
    if (!remote_.queue(fiber.priority).push(fiber, offer, fiber.pinned)) [[unlikely]] {
      remote_.inbox.push(fiber, fiber.pinned ? never : fiber.due);  // which needs no memory
    }
  }

  [[gnu::noinline]] void push_with_care(Fiber& fiber, Duration patience) noexcept {
    if (fiber.priority != Priority::normal) concerns_ |= priorities;
    if (fiber.goes_first) concerns_ |= warm_fibers;
    enqueue(fiber, patience);
  }

  [[gnu::noinline]] Fiber* pop_with_care() noexcept {
    if (Fiber* next = remote_.next.take()) {
      if ((concerns_ & (long_chain | shuffled)) == 0 &&
          !policy::waits_above(remote_.queued_by_priority(), next->priority)) {
        return next;
      }
      next->goes_first = false;
      push(*next, policy::patience_of(policy_, next->record));
    }
    set(long_chain, false);
    served_at_ = now_;
    // A size can be too large while a theft is under way, but is zero only for an empty queue.
    policy::Waiting counts = remote_.queued_by_priority();
    set(priorities,
        counts[policy::rank(Priority::high)] + counts[policy::rank(Priority::background)] != 0);
    while (counts != policy::Waiting{}) {
      const Priority priority = picker_.pick(counts);
      if (Fiber* fiber = pop_at(priority)) return fiber;
      counts[policy::rank(priority)] = 0;
    }
    return nullptr;
  }

  Fiber* pop_at(Priority priority) noexcept {
    auto& queue = remote_.queue(priority);
    if (priority == Priority::normal && (concerns_ & warm_fibers) != 0) {
      Fiber* fiber = queue.take_first(Mark::is_warm);
      is_serving_warm_ = fiber != nullptr;
      if (is_serving_warm_) {
        remote_.counters.add(Count::went_first);
        return fiber;
      }
      set(warm_fibers, false);
    }
    if (priority == Priority::normal && (concerns_ & backlog) != 0) {
      if (Fiber* fiber = queue.take_first(Mark::serves_event)) return fiber;
      set(backlog, false);
    }
    if ((concerns_ & shuffled) != 0) {
      const std::size_t passed = dice.below(std::min<std::size_t>(queue.size(), tuning::batch));
      for (std::size_t i = 0; i < passed; ++i) {
        if (Fiber* fiber = queue.pop()) push(*fiber, Duration::zero());
      }
    }
    return queue.pop();
  }

  Remote<H>& remote_;
  const Policy& policy_;
  const Instant& now_;
  unsigned concerns_ = 0;
  Priority next_priority_ = Priority::normal;
  Instant served_at_;  // when the queues last had a turn
  Instant turn_ends_;
  bool is_serving_warm_ = false;
  policy::PriorityPicker picker_;
  Instant stole_at_;
  Duration stolen_wait_{};
};

}  // namespace hearth::detail::core
