// Carries out what policy/wakeup.hpp and policy/spawn.hpp decide.
#pragma once

#include "core/group.hpp"
#include "core/homing.hpp"
#include "core/local.hpp"
#include "core/meter.hpp"
#include "policy/spawn.hpp"
#include "policy/wakeup.hpp"

namespace hearth::detail::core {

// A sleep with no reading of the clock in it teaches nothing.
inline void end_sleep(Entity& fiber, Instant due, Duration sleep) noexcept {
  if (sleep != Duration::zero()) fiber.record.note_sleep(sleep);
  fiber.due = std::max(due, fiber.stopped_at);
  fiber.was_woken = true;
}

// Chooses a woken fiber's worker, and claims it if it is idle.
template <Host H>
[[gnu::always_inline]] inline policy::Placement choose_worker(const H& host, const Policy& policy,
                                                              const View<H>& view,
                                                              typename H::Fiber& fiber,
                                                              policy::Wakeup& wakeup) noexcept {
  const Duration sleep = policy::sleep_within(wakeup.due - fiber.stopped_at, wakeup.unseen);
  end_sleep(fiber, wakeup.due, sleep);
  wakeup.pinned = fiber.pinned;
  if (fiber.home != nullptr) [[unlikely]] {
    turn_homeward(policy, view.shared, fiber, view.now());
  }
  if (fiber.group && policy::gathers_at_wakeup(policy, wakeup.balance_is_due)) [[unlikely]] {
    wakeup.gather_in = fiber.group->preferred(view.now());
  }
  const policy::Placement to =
      policy::secure(policy, view, wakeup, policy::place(policy, view, wakeup),
                     [&view](WorkerId worker) { return view.shared.claim(worker); });
  fiber.goes_first =
      to.worker == fiber.record.last && policy::goes_first(fiber.record, fiber.allowance, sleep);
  fiber.waits_out_window = policy::waits_out_window(policy, to.reason);
  if (host.is_tracing()) [[unlikely]] {
    const Instant now = view.now();
    host.trace({TraceEvent::Kind::wakeup, 0, now, now + to.patience, to.worker, to.reason}, &fiber);
  }
  return to;
}

// Where a new fiber starts. One that is pinned names its worker in its record.
template <Host H>
policy::Start choose_start(const Policy& policy, const View<H>& view, typename H::Fiber& fiber,
                           policy::Birth birth) noexcept {
  if (fiber.pinned) return {fiber.record.last};
  birth.gather_in = preferred_llc(policy, fiber, fiber.due);
  if (policy::needs_turn(policy, birth)) birth.turn = view.shared.next_turn();
  const policy::Start start = policy::place_new(policy, view, birth);
  fiber.record.last = start.worker;
  return start;
}

// For a thread that is not one of the workers, and has `counters` in common with other such. The
// fiber is new if it has never stopped.
template <Host H>
void place_from_outside(const H& host, Shared<H>& shared, Counters& counters,
                        typename H::Fiber& fiber) noexcept {
  const Instant now = host.now();
  const View<H> view{shared, now};
  if (fiber.stopped_at == never) {
    counters.add_shared(Count::spawned);
    fiber.due = fiber.stopped_at = now;
    const Policy policy = shared.policy();
    if (fiber.home != nullptr && turn_homeward(policy, shared, fiber, now)) {
      counters.add_shared(Count::went_home);
      return shared.send_warm(fiber.record.last, fiber, fiber.record.patience());
    }
    return shared.send_cold(choose_start(policy, view, fiber, {}).worker, fiber);
  }
  fiber.serves_event = true;
  policy::Wakeup wakeup{fiber.key(), fiber.record, now};
  const policy::Placement to = choose_worker(host, shared.policy(), view, fiber, wakeup);
  counters.add_shared(count_of(to.reason));
  shared.send(to.worker, fiber, to.patience);
}

// Places fibers from a worker's own thread.
template <Host H>
class Placer {
 public:
  using Fiber = H::Fiber;

  Placer(Local<H>& worker, Meter<H>& meter, Homing<H>& homing) noexcept
      : w_{worker}, meter_{meter}, homing_{homing} {}

  // For a fiber whose wait has been ended. The commonest handoff needs no view of the machine.
  [[gnu::always_inline]] void wake(Fiber& fiber) noexcept {
    Local<H>& worker = w_;
    if (worker.state() != State::running || meter_.first_wake() != never || balance_is_due_ ||
        !worker.running()->record.is_brief() || !worker.remote.next.empty() ||
        worker.host.is_tracing() || fiber.priority != Priority::normal || fiber.group ||
        fiber.home != nullptr || !worker.policy().handoff || fiber.record.last != worker.id ||
        !policy::is_about_to_block(worker.running()->record) || !fiber.record.is_brief()) {
      return wake_by_cost(fiber);
    }
    meter_.set_first_wake(worker.now());
    end_sleep(fiber, worker.now(), worker.now() - fiber.stopped_at);
    fiber.serves_event |= worker.running()->serves_event;
    worker.count(count_of(policy::Reason::handoff));
    worker.list.push_next(fiber, policy::Terms{});
  }

  // For one that has no waker, and whose wait ended at `due`.
  [[gnu::noinline]] void place(Fiber& fiber, Instant due, bool serves_event = true) noexcept {
    fiber.serves_event = serves_event;
    policy::Wakeup wakeup{fiber.key(), fiber.record, due, w_.id};
    wakeup.unseen = w_.unseen();
    wakeup.is_own_event = serves_event && fiber.record.last == w_.id;
    carry_out(fiber, wakeup, false);
  }

  [[gnu::always_inline]] void start(Fiber& fiber) noexcept {
    w_.count(Count::spawned);
    if (w_.running() != nullptr && !w_.running()->record.is_brief() && w_.remote.queued() == 0) {
      w_.clock.read();
    }
    fiber.due = fiber.stopped_at = w_.now();
    if (fiber.home != nullptr || fiber.pinned || fiber.group ||
        w_.policy().placement == Policy::Placement::fixed) [[unlikely]] {
      return start_with_care(fiber);
    }
    start_here(fiber, policy::beside_spawner(w_.policy(), birth_of(fiber)));
  }

  // For a new fiber whose data is known to be there. It waits about as long as a wake takes.
  void start_at(WorkerId worker, Fiber& fiber) noexcept {
    w_.count(Count::spawned);
    fiber.due = fiber.stopped_at = w_.clock.read();
    fiber.record.last = worker;
    if (worker != w_.id) return w_.shared.send_cold(worker, fiber);
    queue_new(fiber, tuning::slowest_wake);
  }

  // Asks an idle worker, if there is one, to share this one's queue.
  [[gnu::noinline]] void call_thief() noexcept {
    const WorkerId thief = policy::nearest_idle(w_.policy(), w_.busy_view(), w_.id);
    if (thief != no_worker) w_.shared.call_thief(thief, w_.id);
  }

  [[gnu::noinline]] void drain_inbox() noexcept {
    w_.remote.inbox.drain([this](Fiber& fiber) { accept(fiber, fiber.patience); });
  }

  // Its own or another worker's.
  void fire_timers(Remote<H>& owner) noexcept {
    owner.timers.fire(w_.now(), [this](Fiber& fiber, Instant due) { place(fiber, due); });
  }

  // The next wakeup may move its fiber for a lasting gain.
  void begin_balance_period() noexcept { balance_is_due_ = true; }

  // A fiber that ends young, in a run that is being timed, teaches its kind.
  [[gnu::noinline]] void end_timed_life(Fiber& fiber) noexcept {
    if (!fiber.record.is_brief()) w_.remote.runs_to_skip.set(0);
    if (!w_.policy().kinds || !fiber.life.is_young()) return;
    meter_.note_last_run(fiber, w_.clock.read() - w_.clock.span_began(), w_.now());
    kinds_[fiber.kind].note(fiber.record, fiber.life);
  }

  // An inactive worker passes on its fibers, until it comes to one that must stay.
  Fiber* give_away() noexcept {
    const WorkerId own = w_.remote.number.get();
    while (Fiber* fiber = w_.list.pop_though_closed()) {
      WorkerId to = policy::nearest_idle(w_.policy(), w_.busy_view(), own);
      if (to == no_worker) to = w_.shared.first_on_duty_from(own);
      if (fiber->pinned || to == w_.id) return fiber;
      w_.shared.send_cold(to, *fiber);
    }
    return nullptr;
  }

 private:
  [[gnu::always_inline]] void queue_new(Fiber& fiber, Duration patience) noexcept {
    fiber.record.last = w_.id;
    fiber.spawn_position.set(static_cast<std::uint32_t>(w_.remote.queue(fiber.priority).end()));
    w_.list.push(fiber, patience);
  }

  [[gnu::always_inline]] policy::Birth birth_of(Fiber& fiber) noexcept {
    return {.spawner = w_.id,
            .spawner_has_queue = w_.remote.queue(fiber.priority).size() != 0,
            .patience = inherit(fiber)};
  }

  [[gnu::always_inline]] void start_here(Fiber& fiber, const policy::Start& start) noexcept {
    queue_new(fiber, start.patience);
    if (start.call_thief && w_.shared.topology.workers() > 1) call_thief();
  }

  [[gnu::noinline]] void start_with_care(Fiber& fiber) noexcept {
    if (fiber.home != nullptr && start_at_home(fiber)) return;
    const policy::Start start = choose_start(w_.policy(), w_.busy_view(), fiber, birth_of(fiber));
    start.worker == w_.id ? start_here(fiber, start) : w_.shared.send_cold(start.worker, fiber);
  }

  // Returns the patience with which the new fiber waits here. Its data is most likely where its
  // spawner's last child was, so the spawner is as loath to move as it is, and a move of
  // the spawner counts as one of its own.
  [[gnu::always_inline]] Duration inherit(Fiber& fiber) noexcept {
    Fiber* spawner = w_.running();
    if (!w_.policy().kinds || spawner == nullptr) return {};
    if (meter_.came_from() != w_.id) [[unlikely]] {
      fiber.life.farthest_move = w_.shared.topology.distance(meter_.came_from(), w_.id);
    }
    if (!kinds_[fiber.kind].pass_on(fiber.record)) return {};
    w_.count(Count::inherited);
    spawner->record.borrow(fiber.record.move_cost(), tuning::long_memory);
    const Duration patience = policy::patience_of(w_.policy(), fiber.record);
    const Duration wait = w_.remote.mean_run.get() * static_cast<Duration::rep>(w_.remote.queued());
    return wait < patience ? patience : Duration::zero();
  }

  bool start_at_home(Fiber& fiber) noexcept {
    const policy::Route route = homing_.route(fiber, *fiber.home);
    if (route.worker == no_worker) return false;
    fiber.is_at_home = true;
    if (route.worker == w_.id) {
      queue_new(fiber, route.patience);
    } else {
      fiber.record.last = w_.id;
      w_.shared.send_warm(route.worker, fiber, route.patience);
    }
    return true;
  }

  [[gnu::noinline]] void wake_by_cost(Fiber& fiber) noexcept {
    const Fiber* waker = w_.running();
    if (w_.state() == State::running) [[likely]] {
      const bool is_first = meter_.first_wake() == never;
      if (!is_first || !waker->record.is_brief()) w_.clock.read();
      if (is_first) meter_.set_first_wake(w_.now());
    } else if (w_.state() != State::exiting) {
      return place(fiber, w_.now());
    } else if (!w_.clock.has_untimed_runs()) {
      w_.clock.read();
    }
    policy::Wakeup wakeup{fiber.key(), fiber.record, w_.now(), w_.id};
    wakeup.may_hand_off =
        w_.remote.next.empty() && (waker == nullptr || policy::is_about_to_block(waker->record));
    if (waker != nullptr && w_.remote.queue(Priority::normal).size() == 0)
      wakeup.waker = &waker->record;
    carry_out(fiber, wakeup, true);
  }

  [[gnu::always_inline]] void carry_out(Fiber& fiber, policy::Wakeup& wakeup,
                                        bool is_by_fiber) noexcept {
    wakeup.balance_is_due = std::exchange(balance_is_due_, false);
    const policy::Placement placement =
        choose_worker(w_.host, w_.policy(), w_.view(), fiber, wakeup);
    w_.count(count_of(placement.reason));
    if (placement.packs) w_.count(Count::packed);
    if (placement.reason == policy::Reason::handoff) {
      fiber.serves_event |= w_.running() != nullptr && w_.running()->serves_event;
      return w_.list.push_next(fiber, placement.patience);
    }
    // A handoff is the waker's work going on. Any other may be one of a crowd.
    if (is_by_fiber) fiber.serves_event = false;
    if (placement.worker == w_.id) {
      accept(fiber, placement.patience);
    } else {
      w_.shared.send(placement.worker, fiber, placement.patience);
      if (!is_by_fiber) return;
      // Waking a worker takes longer than a waker may run and still count as about to block, and
      // would pass for the cost of its own move. Left in its record, one remote wake would rule out
      // the handoffs that make the next unnecessary.
      meter_.add_foreign_time(w_.clock.read() - wakeup.due);
      if (meter_.first_wake() == wakeup.due) meter_.set_first_wake(w_.now());
    }
  }

  // A fiber that finds the worker idle goes in the next slot, which a strict reservation does not
  // hold back and which thieves leave alone for a moment.
  void accept(Fiber& fiber, Duration patience) noexcept {
    if (!std::exchange(fiber.waits_out_window, false) && w_.is_free()) {
      w_.list.push_next(fiber, patience);
    } else {
      w_.list.push(fiber, patience);
    }
  }

  Local<H>& w_;
  Meter<H>& meter_;
  Homing<H>& homing_;
  bool balance_is_due_ = false;
  std::array<policy::KindRecord, UINT8_MAX + 1> kinds_{};
};

}  // namespace hearth::detail::core
