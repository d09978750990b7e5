#include <algorithm>
#include <bit>

#include "sim/engine.hpp"

namespace bench::sim {

// Has the spinning worker that would notice first take a look. One in another shard comes round to
// this one only every so many looks.
void Engine::expose(const Worker& victim) {
  if (!policy::steals(policy_)) return;
  const Topology& topology = board_.topology;
  const detail::Seat& seat = topology.seat(victim.id);
  board_.shard_of(victim).exposed |= seat.self;
  constexpr unsigned shards_tried = 8;
  for (unsigned step = 0; step < std::min(topology.shards(), shards_tried); ++step) {
    const auto id = static_cast<ShardId>((index(seat.shard) + step) % topology.shards());
    Mask spinning = board_.shards[index(id)].spinning & ~(step == 0 ? seat.self : 0);
    if (spinning == 0) continue;
    const int looks = step == 0 ? 1 : 4 * static_cast<int>(topology.shards() - 1);
    const Duration delay = tuning::look_period * looks / (std::popcount(spinning) + 1);
    if (step == 0 && (spinning & seat.core) != 0) spinning &= seat.core;
    Worker& thief =
        board_.worker(topology.shard(id).worker_at(policy::first_from(spinning, seat.position)));
    if (step != 0 && thief.idle_event_at <= now() + delay) return;
    if (step != 0 && thief.tip == no_worker) thief.tip = victim.id;
    return schedule_idle(thief, now() + delay);
  }
}

bool Engine::look_around(Worker& w, Look& look) {
  const WorkerId tip = std::exchange(w.tip, no_worker);
  if (!policy::steals(policy_)) return false;
  look.lead = never;
  if (tip != no_worker && visit(w, board_.worker(tip), look)) return true;
  if (now() < next_sweep_ || !watch_.is_held_by(w.id)) {
    return policy::visit_victims(view(w), w.id, w.look_round++,
                                 [&](WorkerId id) { return visit(w, board_.worker(id), look); });
  }
  next_sweep_ = now() + tuning::watch_period;
  bool found = false;
  for (Worker& victim : board_.workers) {
    if (&victim != &w && victim.state != Worker::State::parked) found |= visit(w, victim, look);
  }
  return found;
}

bool Engine::visit(Worker& w, Worker& victim, Look& look) {
  const View seen = view(w);
  const Theft theft{policy_, seen, w.id, victim.id, now()};
  board_.read(w, victim.status_line);
  look.deferred = false;
  bool served = false;
  if (!victim.timers.empty() && is_ripe(theft.timer_ripens(victim.timers.top().offer), look)) {
    counters_.add(Count::stole_timers);
    served = fire_timers(w, victim);
  }
  if (!victim.completions.empty() && now() - victim.polled_at >= tuning::io_patience) {
    counters_.add(Count::stole_io);
    served = poll_io(w, victim);
  }
  const bool found = (served && w.waiting() != 0) || steal(w, victim, theft, look) || served;
  if (!victim.next && victim.queue.empty() && victim.completions.empty() &&
      victim.next_timer() > now()) {
    board_.shard_of(victim).exposed &= ~board_.bit_of(victim);
  }
  return found;
}

bool Engine::steal(Worker& w, Worker& victim, const Theft& theft, Look& look) {
  const std::size_t most = policy::theft_size(victim.queue.size());
  std::size_t taken = 0;
  bool impatient = true;
  for (auto at = victim.queue.begin(); at != victim.queue.end() && taken < most;) {
    impatient = is_ripe(theft.patience_ends(at->offer), look);
    if (taken != 0 ? impatient
                   : (impatient || theft.evens(at->offer)) && is_mine(w, victim, theft, look)) {
      Fiber& fiber = *at->fiber;
      at = victim.queue.erase(at);
      keep(w, victim, fiber, impatient ? Count::stole_impatient : Count::stole_imbalance);
      ++taken;
      if (!impatient) break;
    } else {
      ++at;
    }
  }
  if (taken > 1 || (taken == 1 && impatient && !victim.queue.empty())) {
    call_thief(w, policy::nearest_idle(policy_, View{board_, w, false}, w.id),
               taken > 1 ? w.id : victim.id);
  }
  if (taken != 0) return true;
  if (!victim.next || !is_ripe(theft.handoff_ripens(victim.next->offer), look)) return false;
  Fiber& next = *victim.next->fiber;
  if (!is_mine(w, victim, theft, look)) return false;
  victim.next.reset();
  keep(w, victim, next, Count::stole_handoff);
  return true;
}

bool Engine::is_ripe(Instant time, Look& look) const noexcept {
  if (time > now()) look.lead = std::min(look.lead, time);
  return time <= now();
}

bool Engine::is_mine(Worker& w, const Worker& victim, const Theft& theft, Look& look) {
  if (look.deferred) return false;
  const bool has_work = w.waiting() != 0 && !w.book.current().holds(now());
  const WorkerId thief = has_work ? theft.another_thief() : theft.rightful_thief();
  if (thief == w.id) return true;
  call_thief(w, thief, victim.id);
  look.deferred = true;
  return false;
}

void Engine::keep(Worker& w, Worker& victim, Fiber& fiber, Count reason) {
  counters_.add(reason);
  board_.write(w, victim.status_line);
  if (reason == Count::stole_imbalance || reason == Count::stole_balance) {
    victim.load = std::max(0, victim.load - fiber.record.load());
    w.load = view(w).load(w.id, now()) + fiber.record.load();
    w.load_measured_at = now();
  }
  fiber.due = now();
  enqueue(w, fiber, tuning::handoff_patience);
}

void Engine::call_thief(Worker& w, WorkerId thief, WorkerId victim) {
  if (thief == no_worker || !board_.set_idle(w, board_.worker(thief), false)) return;
  Worker& called = board_.worker(thief);
  called.tip = victim;
  rouse(w, called);
  if (called.state == Worker::State::spinning) schedule_idle(called, now() + costs().line_transfer);
}

void Engine::balance(Worker& w) {
  w.balance_at = now() + tuning::balance_period;
  w.balance_is_due = true;
  if (!policy_.balance || policy_.placement == hearth::Policy::Placement::fixed) return;
  const WorkerId partner = policy::balance_partner(board_.topology, w.id, w.balance_round++);
  if (partner == no_worker) return;
  Worker& victim = board_.worker(partner);
  const View seen = view(w);
  const Theft theft{policy_, seen, w.id, partner, now()};
  const auto found = std::ranges::find_if(
      victim.queue, [&](const Waiting& waiting) { return theft.evens(waiting.offer); });
  if (found == victim.queue.end()) return;
  Fiber& fiber = *found->fiber;
  victim.queue.erase(found);
  keep(w, victim, fiber, Count::stole_balance);
}

}  // namespace bench::sim
