#include "sched/thief.hpp"

#include <algorithm>
#include <limits>

namespace hearth::detail {
namespace {

// How far into a queue a routine look goes before it has found anything.
constexpr std::size_t shallow = 16;
constexpr std::size_t whole_queue = std::numeric_limits<std::size_t>::max();

}  // namespace

Thief::Thief(Worker& worker) noexcept
    : worker_{worker},
      scheduler_{worker.scheduler()},
      view_{worker.view()},
      now_{worker.clock().now()} {}

bool Thief::look_nearby(unsigned round) noexcept {
  return policy::visit_victims(view_, worker_.id(), round,
                               [this](WorkerId victim) { return visit(victim, shallow); });
}

bool Thief::look_at(WorkerId victim) noexcept { return visit(victim, whole_queue); }

// It goes on after a find, since the next sweep is a period away. From then on it only points other
// idle workers at what it sees.
bool Thief::sweep() noexcept {
  const unsigned workers = scheduler_.topology().workers();
  bool found = false;
  for (unsigned step = 1; step < workers; ++step) {
    const auto victim = static_cast<WorkerId>((index(worker_.id()) + step) % workers);
    if (view_.is_parked(victim) && scheduler_.station(victim).inbox.empty()) continue;
    found |= look_at(victim);
  }
  return found;
}

bool Thief::visit(WorkerId victim, std::size_t depth) noexcept {
  const Theft theft{worker_.policy(), view_, worker_.id(), victim, now_};
  deferred_ = false;
  view_.set_self_idle(worker_.is_idle());
  const bool served = serve_events(theft, scheduler_.station(victim));
  if (served && worker_.station().waiting() != 0) return true;
  return steal_queued(theft, victim, depth) || steal_inbox(theft, victim) ||
         steal_next(theft, victim) || served;
}

// These are wakeups, not thefts: the rules decide where each fiber goes.
bool Thief::serve_events(const Theft& theft, Station& victim) noexcept {
  bool served = false;
  if (is_ripe(theft.timer_ripens(victim.timers.next_offer()))) {
    worker_.count(Count::stole_timers);
    worker_.fire_timers(victim);
    served = true;
  }
  if (victim.poller->is_in_use() && now_ - victim.polled_at.get() >= tuning::io_patience &&
      victim.poller->may_have_work(now_)) {
    const unsigned before = worker_.placements();
    const bool is_stuck = is_ripe(victim.polled_at.get() + tuning::submit_patience);
    worker_.poll_io(victim, is_stuck ? Poller::Effort::forced : Poller::Effort::prompt);
    if (worker_.placements() != before) {
      worker_.count(Count::stole_io);
      served = true;
    }
  }
  return served;
}

bool Thief::steal_queued(const Theft& theft, WorkerId victim, std::size_t depth) noexcept {
  Station& station = scheduler_.station(victim);
  for (RunQueue<Fiber>& queue : station.queues) {
    if (queue.size() == 0) continue;
    const std::size_t most = policy::theft_size(queue.size());
    std::size_t taken = 0;
    bool impatient = false;
    queue.offer_to(
        std::max(depth, most),
        [&](const policy::Offer& offer) {
          impatient = is_ripe(theft.patience_ends(offer));
          return taken != 0 ? impatient
                            : (impatient || theft.evens(offer)) && is_mine(theft, victim);
        },
        [&](Fiber& fiber) {
          if (!impatient) shift_load(fiber, station);
          keep(fiber, impatient ? Count::stole_impatient : Count::stole_imbalance);
          return ++taken < most && impatient;
        });
    if (taken > 1 || (taken == 1 && queue.size() != 0 && impatient)) worker_.call_thief();
    if (taken != 0) return true;
  }
  return false;
}

// An inbox can only be taken whole, so what is not yet ripe is sent back.
bool Thief::steal_inbox(const Theft& theft, WorkerId victim) noexcept {
  Inbox<Fiber>& inbox = scheduler_.station(victim).inbox;
  if (inbox.empty() || !is_ripe(inbox.ripe_at()) || !is_mine(theft, victim)) return false;
  std::size_t taken = 0;
  inbox.drain([&](Fiber& fiber) {
    if (fiber.pinned || !is_ripe(fiber.due + fiber.patience)) {
      scheduler_.send(victim, fiber, fiber.patience);
    } else {
      keep(fiber, Count::stole_impatient);
      ++taken;
    }
  });
  if (taken > 1) worker_.call_thief();
  return taken != 0;
}

bool Thief::steal_next(const Theft& theft, WorkerId victim) noexcept {
  Slot<Fiber>& next = scheduler_.station(victim).next;
  const auto seen = next.peek();
  if (!seen) return false;
  if (!is_ripe(theft.handoff_ripens(seen->offer)) || !is_mine(theft, victim) ||
      !next.try_take(seen->item))
    return false;
  keep(*seen->item, Count::stole_handoff);
  return true;
}

void Thief::even_out(WorkerId victim) noexcept {
  const Theft theft{worker_.policy(), view_, worker_.id(), victim, now_};
  Station& station = scheduler_.station(victim);
  bool taken = false;
  for (RunQueue<Fiber>& queue : station.queues) {
    if (taken || queue.size() == 0) continue;
    queue.offer_to(
        shallow, [&](const policy::Offer& offer) { return theft.evens(offer); },
        [&](Fiber& fiber) {
          shift_load(fiber, station);
          keep(fiber, Count::stole_balance);
          taken = true;
          return false;
        });
  }
}

bool Thief::is_ripe(Instant time) noexcept {
  if (time > now_) lead_ = std::min(lead_, time);
  return time <= now_;
}

// Whether this worker should do the taking. If another should, that one is called.
bool Thief::is_mine(const Theft& theft, WorkerId victim) noexcept {
  if (deferred_) return false;
  const bool has_work = worker_.station().waiting() != 0 && !worker_.reservation().holds(now_);
  const WorkerId thief = has_work ? theft.another_thief() : theft.rightful_thief();
  if (thief == worker_.id()) return true;
  if (thief != no_worker) scheduler_.call_thief(thief, victim);
  deferred_ = true;
  return false;
}

// It has moved once, and has no reason to wait for this worker rather than another. The short
// patience only keeps it from being stolen straight back.
void Thief::keep(Fiber& fiber, Count reason) noexcept {
  worker_.count(reason);
  fiber.waits_out_window = false;
  fiber.due = now_;
  worker_.enqueue(fiber, tuning::handoff_patience);
}

// The averages would take milliseconds to show the move, and other thieves would repeat it.
void Thief::shift_load(const Fiber& fiber, Station& victim) noexcept {
  victim.load.set(std::max(0, victim.load.get() - fiber.record.load()));
  worker_.station().load.set(view_.load(worker_.id(), now_) + fiber.record.load());
  worker_.station().load_measured_at.set(now_);
}

}  // namespace hearth::detail
