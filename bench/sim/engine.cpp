#include "sim/engine.hpp"

#include <bit>

#include "policy/fairness.hpp"
#include "policy/spawn.hpp"

namespace bench::sim {

Engine::Engine(const Topology& topology, const hearth::Policy& policy, const Costs& costs)
    : watch_{topology.workers()},
      policy_{policy},
      board_{topology, costs},
      memory_{topology, costs} {
  for (unsigned id = 0; Worker & w : board_.workers) {
    w.id = static_cast<WorkerId>(id++);
    board_.set_idle(outsider_, w, true);
    watch_.begin_park();
  }
  board_.now += 1ms;
}

hearth::Stats Engine::stats() const noexcept {
  hearth::Stats stats;
  counters_.add_to(stats);
  return stats;
}

Duration Engine::cpu_time() const noexcept {
  Duration awake = -parked_time_;
  for (const Worker& w : board_.workers) {
    awake += (w.state >= Worker::State::parked ? w.parked_at : now()).time_since_epoch();
  }
  return awake;
}

Group& Engine::add_group() {
  return groups_.emplace_back(Group{policy::GroupRecord{board_.topology.llcs()}});
}

void Engine::spawn(Program program, Group* group) {
  const auto turn = static_cast<WorkerId>(fibers_.size() % board_.workers.size());
  Fiber& fiber = fibers_.emplace_back(Fiber{.program = std::move(program),
                                            .key = policy::FiberKey{fibers_.size() + 1},
                                            .group = board_.topology.llcs() > 1 ? group : nullptr});
  counters_.add(Count::spawned);
  fiber.due = fiber.runnable_since = fiber.stopped_at = now();
  outsider_.owed = 1us;  // so that it sees its own last claim
  const bool first_is_idle = (board_.shards.front().idle.value & 1U) != 0;
  Worker& to = board_.worker(
      policy::place_new(policy_, View{board_, outsider_, first_is_idle}, {.turn = turn}).worker);
  fiber.record.last = fiber.waited_on = to.id;
  const bool idle = board_.set_idle(outsider_, to, false);
  send(outsider_, to, fiber, idle ? tuning::wake_grace : Duration::zero());
}

void Engine::post(Instant time, Event::Kind kind, const Worker& w, Fiber* fiber) {
  if (fiber != nullptr) ++in_transit_;
  events_.push({std::max(time, now()), ++posted_, fiber, w.epoch, w.id, kind});
}

void Engine::run_until(Instant end) {
  while (!events_.empty() && events_.top().time < end) {
    const Event event = events_.top();
    events_.pop();
    board_.now = event.time;
    handle(event);
    if (after_event) after_event();
  }
  board_.now = end;
}

void Engine::handle(const Event& event) {
  Worker& w = board_.worker(event.worker);
  if (event.fiber != nullptr) --in_transit_;
  switch (event.kind) {
    case Event::Kind::step:
      step(w);
      break;
    case Event::Kind::arrival:
      --w.inbound;
      accept(w, *event.fiber, event.fiber->patience);  // NOLINT(*NonNullParamChecker): it has one
      attend(w);
      break;
    case Event::Kind::completion:
      w.completions.push_back(event.fiber);
      attend(w);
      break;
    case Event::Kind::timer:
      if (w.state < Worker::State::parked && w.next_timer() <= now()) attend(w);
      break;
    case Event::Kind::idle:
      if (event.epoch != w.epoch) return;
      idle_step(w);
      break;
  }
  ++handled_;
}

void Engine::begin_run(Worker& w, Fiber& fiber) {
  if (on_run) on_run(w, fiber);
  w.running = &fiber;
  w.vacant = false;
  w.first_wake = never;
  w.came_from = std::exchange(fiber.record.last, w.id);
  if (std::exchange(fiber.was_woken, false) && w.came_from != w.id) {
    counters_.add(count_of(board_.topology.distance(w.came_from, w.id)));
  }
  if (w.book.is_open()) publish_reservation(w, w.book.admit(fiber.key, fiber.due, now()));
  board_.write(w, w.status_line);
  board_.shard_of(w).running |= board_.bit_of(w);
  w.run_began = now() + std::exchange(w.owed, costs().fiber_switch);
  w.run_should_end = w.run_began + fiber.record.run();
  // Its stack and its control block come along too.
  if (w.came_from != w.id)
    w.owed += 4 * costs().transfer(board_.topology.distance(w.came_from, w.id));
  post(w.run_began, Event::Kind::step, w);
  if (w.next || !w.queue.empty()) expose(w);
}

// Runs the fiber's actions until one takes time or blocks.
void Engine::step(Worker& w) {
  Fiber& fiber = *w.running;
  do {
    if (!std::exchange(fiber.must_retry, false)) fiber.program.advance();
  } while (
      std::visit([&](const auto& action) { return this->act(w, action); }, fiber.program.action()));
}

bool Engine::act(Worker& w, const Work& work) {
  const detail::Seat& seat = board_.topology.seat(w.id);
  const int siblings = std::popcount(board_.shard_of(w).running & seat.core & ~seat.self);
  double length = nanos(work.compute);
  if (work.object != nullptr) length += nanos(memory_.use(*work.object, work.access, w.id, now()));
  // A stream waits on memory, however fast or crowded its core is.
  if (work.access == Access::dependent) {
    length *= 1 + (costs().smt_slowdown * siblings);
    if (!board_.topology.is_fast(w.id)) length *= costs().slow_core;
  }
  post(now() + std::exchange(w.owed, {}) + from_nanos(length), Event::Kind::step, w);
  return false;
}

bool Engine::act(Worker& w, const SleepUntil& sleep) {
  Fiber& fiber = *w.running;
  w.timers.push({&fiber, offer_of(fiber, std::max(sleep.time, now()),
                                  policy::patience_of(policy_, fiber.record))});
  fiber.runnable_since = std::max(sleep.time, now());
  post(sleep.time, Event::Kind::timer, w);
  block(w);
  return false;
}

bool Engine::act(Worker& w, const Send& send) {
  Mailbox& mailbox = *send.to;
  if (mailbox.messages.size() >= mailbox.capacity) return block_on(w, mailbox.senders);
  mailbox.messages.push_back(send.message);
  notify(w, mailbox, mailbox.receivers);
  return act(w, MaybeYield{});
}

bool Engine::act(Worker& w, const Receive& receive) {
  Mailbox& mailbox = *receive.from;
  if (mailbox.messages.empty()) return block_on(w, mailbox.receivers);
  if (receive.message != nullptr) *receive.message = mailbox.messages.front();
  mailbox.messages.pop_front();
  notify(w, mailbox, mailbox.senders);
  return act(w, MaybeYield{});
}

bool Engine::act(Worker& w, MaybeYield /*action*/) {
  const Duration ran = now() - w.run_began;
  if (ran < tuning::untimed_span) return true;
  collect(w);
  const policy::Waiting waiting{0, w.queue.size() + (w.next ? 1 : 0), 0};
  if (!policy::should_give_way(policy_, hearth::Priority::normal, ran, waiting)) return true;
  counters_.add(Count::gave_way);
  Fiber& fiber = *w.running;
  end_run(w);
  Fiber* next = pick(w);
  fiber.due = fiber.runnable_since = now();
  enqueue(w, fiber, policy::patience_of(policy_, fiber.record));
  begin_run(w, *next);
  return false;
}

bool Engine::block_on(Worker& w, std::deque<Fiber*>& waiters) {
  w.running->must_retry = true;
  waiters.push_back(w.running);
  block(w);
  return false;
}

void Engine::notify(Worker& w, const Mailbox& mailbox, std::deque<Fiber*>& waiters) {
  w.owed += costs().message;
  if (waiters.empty()) return;
  Fiber& fiber = *waiters.front();
  waiters.pop_front();
  if (mailbox.through_kernel) {
    fiber.runnable_since = now();
    Worker& last = board_.worker(fiber.record.last);
    if (last.id == w.id) {
      w.completions.push_back(&fiber);
      return expose(w);
    }
    rouse(w, last);
    return post(now() + costs().interrupt, Event::Kind::completion, last, &fiber);
  }
  fiber.runnable_since = now();
  w.first_wake = std::min(w.first_wake, now());
  std::optional<policy::Waker> waker;
  if (!w.next) waker = {&w.running->record, w.queue.empty()};
  place(w, fiber, now(), waker);
}

void Engine::end_run(Worker& w) {
  Fiber& fiber = *w.running;
  const Instant end = now() + w.owed;
  const Duration length = end - w.run_began;
  const Duration waited = std::max(w.run_began - fiber.due, Duration::zero());
  const detail::Seat& seat = board_.topology.seat(w.id);
  fiber.record.note_run({.length = length,
                         .waited = waited,
                         .absent = std::max(fiber.due - fiber.stopped_at, Duration::zero()),
                         .moved = board_.topology.distance(w.came_from, w.id),
                         .refill = policy::refill_time(seat.thread)});
  if (w.first_wake != never) fiber.record.note_run_after_wake(now() - w.first_wake);
  fiber.stopped_at = w.run_should_end = now();
  fiber.waited_on = w.id;
  fiber.longest_patience = policy::patience_of(policy_, fiber.record);
  w.mean_run = policy::blend_run(w.mean_run, length);
  w.load_meter.add(length + waited);
  if (w.load_meter.due(now())) {
    w.load = w.load_meter.fold(w.load, now());
    w.load_measured_at = now();
  }
  if (Group* group = fiber.group;
      group != nullptr && policy_.groups != hearth::Policy::Groups::off) {
    group->record.add_run_time(seat.llc, length);
    group->record.add_demand(length + waited);
    if (now() - group->reviewed_at >= tuning::group_review_period) {
      group->preferred = group->record.review(view(w), now());
      group->reviewed_at = now();
    }
  }
  collect(w);
  if (now() >= w.balance_at) balance(w);
}

void Engine::block(Worker& w) {
  const Fiber& fiber = *w.running;
  w.vacant = true;
  end_run(w);
  w.running = nullptr;
  if (Fiber* next = pick(w)) return begin_run(w, *next);
  w.expected_return = fiber.record.expected_sleep();
  if (w.book.reserve(policy_, fiber.key, fiber.record, now())) {
    counters_.add(Count::reservations_made);
    board_.set_expectant(w, w.book.current().is_valuable());
    publish_reservation(w, policy::Outcome::none);
  }
  go_idle(w);
}

}  // namespace bench::sim
