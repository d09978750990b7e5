#include <algorithm>

#include "sim/engine.hpp"

namespace bench::sim {

using State = Worker::State;

void Engine::go_idle(Worker& w) {
  w.state = State::spinning;
  board_.shard_of(w).running &= ~board_.bit_of(w);
  board_.shard_of(w).spinning |= board_.bit_of(w);
  w.idle_since = now();
  w.spin_until = now() + w.spin.begin(policy_, w.expected_return);
  w.has_parked = false;
  w.may_follow_lead = true;
  idle_step(w);
}

// Something has turned up for `w`.
void Engine::attend(Worker& w) {
  if (w.state == State::spinning) {
    idle_step(w);
  } else {
    rouse(outsider_, w);  // it parked while this was on its way
    expose(w);
  }
}

void Engine::idle_step(Worker& w) {
  if (w.state >= State::parked) {
    parked_time_ += std::max(Duration::zero(), now() - w.parked_at - costs().rousing);
    w.state = State::spinning;
    board_.shard_of(w).spinning |= board_.bit_of(w);
    board_.write(w, w.inbox_line);
    watch_.end_park();
  }
  ++w.epoch;
  w.idle_event_at = never;
  w.owed = {};
  Look look;
  do {
    collect(w);
    if (w.next || (!w.queue.empty() && !holds_queue_back(w))) {
      w.queue_served_at = now();
      go_busy(w);
      return begin_run(w, *pick(w));
    }
    if (w.book.is_open() && !w.book.current().holds(now())) {
      publish_reservation(w, w.book.lapse(now()));
    }
  } while (look_around(w, look));
  if (w.inbound == 0) board_.set_idle(w, w, true);
  plan_idle(w, look.lead);
}

void Engine::plan_idle(Worker& w, Instant lead) {
  const auto is_near = [&](Instant time) {
    return policy::wake_time_for(policy_, time, now()) <= now();
  };
  if (now() >= w.spin_until && w.may_follow_lead && policy_.spin && is_near(lead)) {
    w.may_follow_lead = false;
    w.spin_until = lead;
  }
  const Instant spin_until = is_near(w.next_timer()) ? w.next_timer() : w.spin_until;
  if (now() >= spin_until) return park(w, lead);

  Instant next = std::min(spin_until, lead);
  if (w.book.is_open()) next = std::min(next, w.book.current().until);
  // One look covers only so many workers.
  const Mask unseen = board_.shard_of(w).exposed & ~board_.bit_of(w);
  const int busy = std::popcount(board_.shard_of(w).running);
  if (unseen != 0 && (lead == never || busy > int{tuning::victims_per_look})) next = now();
  schedule_idle(w, std::max(next, std::min(spin_until, now() + w.owed + tuning::look_period)));
}

void Engine::schedule_idle(Worker& w, Instant time) {
  if (time >= w.idle_event_at) return;
  ++w.epoch;
  w.idle_event_at = time;
  post(time, Event::Kind::idle, w);
}

void Engine::park(Worker& w, Instant lead) {
  counters_.add(Count::parks);
  board_.set_expectant(w, false);
  w.state = State::parked;
  w.parked_at = now();
  w.has_parked = w.may_follow_lead = true;
  board_.shard_of(w).spinning &= ~board_.bit_of(w);
  board_.write(w, w.inbox_line);
  watch_.begin_park();
  Instant alarm =
      policy::own_alarm(policy_, w.next_timer(), w.book.current(), !w.queue.empty(), now());
  if (keeps_watch(w)) {
    const Instant for_lead = policy::wake_time_for(policy_, lead, now());
    alarm = std::min({alarm, next_sweep_, for_lead > now() ? for_lead : never});
  }
  if (alarm != never) schedule_idle(w, alarm > now() ? alarm + costs().timer_overshoot : now());
}

bool Engine::keeps_watch(const Worker& w) {
  return policy::steals(policy_) && watch_.keeps_watching(w.id, now(), seen_activity_at_);
}

// A worker sleeps more deeply as time passes.
void Engine::rouse(Worker& waker, Worker& w) {
  if (w.state != State::parked) return;
  w.state = State::waking;
  const double depth = std::min(1.0, seconds(now() - w.parked_at) / seconds(1ms));
  const Duration extra =
      from_nanos(depth * nanos(costs().long_park_wake - costs().short_park_wake));
  schedule_idle(w, now() + costs().short_park_wake + extra);
  waker.owed += costs().rousing;
}

void Engine::go_busy(Worker& w) {
  w.state = State::busy;
  board_.shard_of(w).spinning &= ~board_.bit_of(w);
  board_.set_idle(w, w, false);
  w.spin.end(now() - std::exchange(w.idle_since, never), w.has_parked);
  if (!w.has_parked) counters_.add(Count::spins);
  if (watch_.needs_holder(w.id) && policy::steals(policy_)) {
    Worker* highest_parked = nullptr;
    for (Worker& other : board_.workers) {
      if (other.state >= State::parked) highest_parked = &other;
    }
    if (highest_parked != nullptr) rouse(w, *highest_parked);
  }
}

}  // namespace bench::sim
