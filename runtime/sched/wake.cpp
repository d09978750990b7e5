// Carries out what policy/wakeup.hpp and policy/spawn.hpp decide.
#include "policy/group.hpp"
#include "policy/spawn.hpp"
#include "policy/wakeup.hpp"
#include "sched/worker.hpp"

namespace hearth::detail {
namespace {

void end_sleep(Fiber& fiber, Instant due) noexcept {
  fiber.record.note_sleep(due - fiber.stopped_at);
  fiber.due = std::max(due, fiber.stopped_at);
  fiber.was_woken = true;
}

policy::Wakeup begin_wakeup(Fiber& fiber, Instant due, Instant now) noexcept {
  end_sleep(fiber, due);
  return {
      .fiber = fiber.key(), .record = fiber.record, .due = due, .now = now, .pinned = fiber.pinned};
}

TraceEvent event_for(const Fiber& fiber, const policy::Placement& placement, Instant now) noexcept {
  return {TraceEvent::Kind::wakeup, fiber.id, now, now, placement.worker, placement.reason};
}

auto claim_in(Scheduler& scheduler) noexcept {
  return [&scheduler](WorkerId worker) {
    return scheduler.idle_set().claim(scheduler.topology().seat(worker));
  };
}

// Where a new fiber starts. One that is pinned names its worker in its record.
policy::Start choose_start(Scheduler& scheduler, const Policy& policy, const LiveView& view,
                           Fiber& fiber, policy::Birth birth) noexcept {
  if (fiber.pinned) return {fiber.record.last};
  birth.gather_in = preferred_llc(policy, fiber, fiber.due);
  if (policy::needs_turn(policy, birth)) birth.turn = scheduler.next_turn();
  const policy::Start start = policy::place_new(policy, view, birth);
  fiber.record.last = start.worker;
  return start;
}

void send_new(Scheduler& scheduler, WorkerId to, Fiber& fiber) noexcept {
  const bool idle = claim_in(scheduler)(to);
  scheduler.send(to, fiber, idle ? tuning::wake_grace : Duration::zero());
}

}  // namespace

void Worker::wake(Fiber& fiber) noexcept {
  const bool is_routine = running_ != nullptr && !collecting_ && !has_woken_ && !balance_is_due_ &&
                          running_->record.is_brief() && station_.next.empty() && !trace_;
  if (!is_routine || fiber.priority != Priority::normal || fiber.group ||
      !policy::is_plain_handoff(policy_, running_->record, fiber.record)) {
    return wake_by_the_rules(fiber);
  }
  has_woken_ = true;
  first_wake_ = clock_.now();
  end_sleep(fiber, first_wake_);
  count(count_of(policy::Reason::handoff));
  next_priority_ = Priority::normal;
  station_.next.put(fiber, {first_wake_, {}}, fiber.pinned);
}

[[gnu::noinline]] void Worker::wake_by_the_rules(Fiber& fiber) noexcept {
  std::optional<policy::Waker> waker;
  const bool next_is_free = station_.next.empty();
  if (running_ != nullptr && !collecting_) [[likely]] {
    if (has_woken_ || !running_->record.is_brief()) clock_.read();
    if (!std::exchange(has_woken_, true)) first_wake_ = clock_.now();
    if (next_is_free) waker = {&running_->record, station_.queue(Priority::normal).size() == 0};
  } else if (exiting_) {
    if (!clock_.has_untimed_runs()) clock_.read();
    if (next_is_free) waker = {nullptr, true};
  }
  place(fiber, clock_.now(), waker);
}

void Worker::place(Fiber& fiber, Instant due, std::optional<policy::Waker> waker) noexcept {
  policy::Wakeup wakeup = begin_wakeup(fiber, due, clock_.now());
  ++placements_;
  wakeup.here = id_;
  wakeup.waker = waker;
  wakeup.balance_is_due = std::exchange(balance_is_due_, false);
  if (fiber.group && policy::gathers_at_wakeup(policy_, wakeup.balance_is_due)) [[unlikely]] {
    wakeup.gather_in = fiber.group->preferred(wakeup.now);
  }
  const LiveView live = view();
  policy::Placement placement = policy::place(policy_, live, wakeup);
  if (placement.reason == policy::Reason::handoff) [[likely]] {
    count(count_of(placement.reason));
    if (trace_) trace_->add(id_, event_for(fiber, placement, wakeup.now));
    run_next(fiber, placement.patience);
    return;
  }
  placement = policy::secure(policy_, live, wakeup, placement, claim_in(scheduler_));
  count(count_of(placement.reason));
  if (trace_) trace_->add(id_, event_for(fiber, placement, wakeup.now));
  fiber.waits_out_window = policy::waits_out_window(policy_, placement.reason);
  if (placement.worker == id_) {
    accept(fiber, placement.patience);
  } else {
    scheduler_.send(placement.worker, fiber, placement.patience);
    // Rousing a worker takes longer than a waker may run and still count as about to block. Left
    // in its record, one remote wake would rule out the handoffs that make the next unnecessary.
    if (waker && first_wake_ == wakeup.now) first_wake_ = clock_.read();
  }
}

void wake_from_outside(Fiber& fiber) noexcept {
  Scheduler& scheduler = *fiber.scheduler;
  if (scheduler.is_in_forked_child()) return;  // its worker does not exist here
  const Scheduler::Visit visit{scheduler};
  const Policy policy = scheduler.policy();
  const LiveView view{scheduler};
  const Instant now = scheduler.config().clock.read();
  policy::Wakeup wakeup = begin_wakeup(fiber, now, now);
  if (policy::gathers_at_wakeup(policy, false))
    wakeup.gather_in = preferred_llc(policy, fiber, now);
  const policy::Placement placement = policy::secure(
      policy, view, wakeup, policy::place(policy, view, wakeup), claim_in(scheduler));
  scheduler.visitors_counters().add_shared(count_of(placement.reason));
  if (const auto trace = scheduler.trace()) trace->add(no_worker, event_for(fiber, placement, now));
  fiber.waits_out_window = policy::waits_out_window(policy, placement.reason);
  scheduler.send(placement.worker, fiber, placement.patience);
}

void Worker::start(Fiber& fiber) noexcept {
  count(Count::spawned);
  if (running_ != nullptr && !running_->record.is_brief() && station_.queued() == 0) clock_.read();
  fiber.due = fiber.stopped_at = clock_.now();
  const RunQueue<Fiber>& queue = station_.queue(fiber.priority);
  const bool has_queue = queue.size() != 0;
  policy::Start start =
      policy::beside_spawner(policy_, {.spawner = id_, .spawner_has_queue = has_queue});
  if (fiber.pinned || fiber.group || policy_.placement == Policy::Placement::fixed) [[unlikely]] {
    start = choose_start(scheduler_, policy_, {scheduler_, seat_, false}, fiber,
                         {.spawner = id_, .spawner_has_queue = has_queue});
    if (start.worker != id_) return send_new(scheduler_, start.worker, fiber);
  }
  fiber.record.last = id_;
  fiber.spawn_position.store(static_cast<std::uint32_t>(queue.end()), std::memory_order_relaxed);
  enqueue(fiber, start.patience);
  if (start.call_thief) call_thief();
}

void start_from_outside(Fiber& fiber) noexcept {
  Scheduler& scheduler = *fiber.scheduler;
  const Scheduler::Visit visit{scheduler};
  scheduler.visitors_counters().add_shared(Count::spawned);
  fiber.due = fiber.stopped_at = scheduler.config().clock.read();
  const policy::Start start =
      choose_start(scheduler, scheduler.policy(), LiveView{scheduler}, fiber, {});
  send_new(scheduler, start.worker, fiber);
}

void Worker::promote(Fiber& child) noexcept {
  if (!policy_.handoff || !station_.next.empty()) return;
  if (station_.queue(child.priority)
          .take_at(child.spawn_position.load(std::memory_order_relaxed), &child))
    run_next(child, {});
}

void Worker::call_thief() noexcept {
  if (scheduler_.topology().workers() == 1) return;
  const LiveView live{scheduler_, seat_, false};
  const WorkerId thief = policy::nearest_idle(policy_, live, id_);
  if (thief != no_worker) scheduler_.call_thief(thief, id_);
}

void Worker::run_next(Fiber& fiber, Duration patience) noexcept {
  policy::Offer offer = offer_of(fiber, std::max(patience, tuning::handoff_patience));
  offer.due = clock_.now();
  next_priority_ = fiber.priority;
  if (fiber.priority != Priority::normal) mixed_priorities_ = true;
  station_.next.put(fiber, offer, fiber.pinned);
}

// A fiber that finds the worker idle goes in the next slot, which a strict reservation does not
// hold back and which thieves leave alone for a moment.
void Worker::accept(Fiber& fiber, Duration patience) noexcept {
  const bool waits = std::exchange(fiber.waits_out_window, false);
  if (vacant_ && !waits && station_.next.empty() &&
      (station_.queued() == 0 || holds_queue_back())) {
    run_next(fiber, patience);
  } else {
    enqueue(fiber, patience);
  }
}

void Worker::drain_inbox() noexcept {
  station_.inbox.drain([this](Fiber& fiber) { accept(fiber, fiber.patience); });
}

}  // namespace hearth::detail
