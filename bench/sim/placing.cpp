#include "sim/engine.hpp"

namespace bench::sim {

bool Engine::holds_queue_back(const Worker& w) const noexcept {
  return policy_.reservation == hearth::Policy::Reservation::strict &&
         w.book.current().holds(now());
}

bool Engine::is_idle(const Worker& w) const noexcept {
  return w.vacant && !w.next && w.inbound == 0 && (w.queue.empty() || holds_queue_back(w));
}

LlcId Engine::preferred_llc(const Fiber& fiber) const noexcept {
  const bool lapsed =
      fiber.group == nullptr || policy::group_went_idle(fiber.group->reviewed_at, now());
  return lapsed ? no_llc : fiber.group->preferred;
}

policy::Offer Engine::offer_of(const Fiber& fiber, Instant due, Duration patience) const noexcept {
  return {due, {fiber.record, patience, preferred_llc(fiber)}};
}

void Engine::place(Worker& w, Fiber& fiber, Instant due, std::optional<policy::Waker> waker) {
  fiber.record.note_sleep(due - fiber.stopped_at);
  fiber.due = due;
  fiber.was_woken = true;
  policy::Wakeup wakeup{fiber.key, fiber.record, due, now(), w.id, waker};
  wakeup.balance_is_due = std::exchange(w.balance_is_due, false);
  if (policy::gathers_at_wakeup(policy_, wakeup.balance_is_due))
    wakeup.gather_in = preferred_llc(fiber);
  const View seen = view(w);
  const policy::Placement placement =
      policy::secure(policy_, seen, wakeup, policy::place(policy_, seen, wakeup), [&](WorkerId id) {
        const Worker& chosen = board_.worker(id);
        if (board_.set_idle(w, chosen, false)) return true;
        w.owed += costs().line_transfer;
        return false;
      });
  counters_.add(detail::count_of(placement.reason));
  fiber.longest_patience = std::max(fiber.longest_patience, placement.patience);
  fiber.waits_out_window = policy::waits_out_window(policy_, placement.reason);
  if (placement.reason == policy::Reason::handoff) {
    w.next = {&fiber, offer_of(fiber, now(), placement.patience)};
    expose(w);
  } else if (placement.worker == w.id) {
    accept(w, fiber, placement.patience);
  } else {
    send(w, board_.worker(placement.worker), fiber, placement.patience);
  }
}

void Engine::send(Worker& from, Worker& to, Fiber& fiber, Duration patience) {
  fiber.patience = patience;
  ++to.inbound;
  board_.write(from, to.inbox_line);
  const Duration flight =
      from.owed + (2 * costs().transfer(board_.topology.distance(from.id, to.id)));
  post(now() + flight, Event::Kind::arrival, to, &fiber);
  rouse(from, to);
}

void Engine::accept(Worker& w, Fiber& fiber, Duration patience) {
  const bool waits = std::exchange(fiber.waits_out_window, false);
  if (w.vacant && !waits && !w.next && (w.queue.empty() || holds_queue_back(w))) {
    w.next = {&fiber, offer_of(fiber, now(), patience)};
  } else {
    enqueue(w, fiber, patience);
  }
}

void Engine::enqueue(Worker& w, Fiber& fiber, Duration patience) {
  w.queue.push_back({&fiber, offer_of(fiber, fiber.due, patience)});
  if (!w.vacant) expose(w);
}

bool Engine::fire_timers(Worker& w, Worker& owner) {
  const bool any = owner.next_timer() <= now();
  while (owner.next_timer() <= now()) {
    const Waiting timer = owner.timers.top();
    owner.timers.pop();
    board_.write(w, owner.status_line);
    place(w, *timer.fiber, timer.offer.due, std::nullopt);
  }
  return any;
}

bool Engine::poll_io(Worker& w, Worker& owner) {
  if (owner.completions.empty()) return false;
  board_.write(w, owner.status_line);
  for (Fiber* fiber : owner.completions) place(w, *fiber, now(), std::nullopt);
  owner.completions.clear();
  return true;
}

void Engine::collect(Worker& w) {
  fire_timers(w, w);
  poll_io(w, w);
  w.polled_at = now();
}

Fiber* Engine::pick(Worker& w) {
  if (w.queue.empty()) w.queue_served_at = now();
  if (w.next) {
    Fiber& next = *std::exchange(w.next, std::nullopt)->fiber;  // NOLINT(*-optional-access)
    if (now() - w.queue_served_at <= tuning::handoff_budget) return &next;
    enqueue(w, next, policy::patience_of(policy_, next.record));
  }
  if (w.queue.empty()) return nullptr;
  w.queue_served_at = now();
  Fiber* front = w.queue.front().fiber;
  w.queue.pop_front();
  return front;
}

void Engine::publish_reservation(Worker& w, policy::Outcome outcome) {
  board_.write(w, w.reservation_line);
  board_.set_reserved(w, w.book.is_open());
  if (outcome != policy::Outcome::none) counters_.add(detail::count_of(outcome));
}

}  // namespace bench::sim
