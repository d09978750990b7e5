// Carries out what policy/steal.hpp decides: takes other workers' fibers, timers and I/O.
#pragma once

#include "core/placer.hpp"
#include "policy/steal.hpp"

namespace hearth::detail::core {

// One look at other workers, as of the worker's latest clock reading. Each call returns whether it
// found anything, which is then in the worker's own queue or has been placed as a wakeup.
template <Host H>
class Thief {
 public:
  Thief(Local<H>& worker, Placer<H>& placer) noexcept
      : w_{worker},
        placer_{placer},
        view_{worker.view()},
        now_{worker.now()},
        delay_{policy::theft_delay(worker.shares_cpu())} {}

  // A few busy workers, nearest first.
  bool look_nearby(unsigned round, bool far) noexcept {
    return policy::visit_victims(view_, w_.id, round, far, [this](WorkerId victim) {
      return visit(victim, tuning::look_size);
    });
  }

  // One worker, to the end of its queue.
  bool look_at(WorkerId victim) noexcept { return victim != w_.id && visit(victim, SIZE_MAX); }

  // The same at that worker's own request, or for it.
  bool answer_call(WorkerId victim) noexcept {
    const Duration usual = std::exchange(delay_, {});
    const bool found = look_at(victim);
    delay_ = usual;
    return found;
  }

  // It goes on after a find, since the next sweep is a period away. From then on it only points
  // other idle workers at what it sees.
  bool sweep(ShardId id) noexcept {
    const Shard& shard = w_.shared.topology.shard(id);
    bool found = false;
    for (unsigned position = 0; position <= highest(shard.all); ++position) {
      found |= look_at(shard.worker_at(position));
    }
    return found;
  }

  // Takes over from each of these that has been stuck for so long, if no idle worker can.
  bool relieve_stuck(Range victims, Duration after) noexcept {
    if (!policy::steals(w_.policy())) return false;
    role_ = Role::last_resort;
    bool found = false;
    for (unsigned each = victims.begin; each < victims.end; ++each) {
      const auto victim = static_cast<WorkerId>(each);
      if (w_.shared.remote(victim).is_stuck(now_, after)) found |= look_at(victim);
    }
    return found;
  }

  // For a busy worker, once a balance period. It takes one fiber from a partner if that evens a
  // lasting imbalance. No balance has a spare as its partner, and a spare is there for stuck
  // workers.
  void balance(unsigned round) noexcept {
    Shared<H>& shared = w_.shared;
    relieve_stuck({w_.is_spare() ? 0 : shared.topology.workers(), shared.seats_built()},
                  tuning::spare_after);
    if (w_.is_spare() || w_.policy().placement == Policy::Placement::fixed) return;
    const WorkerId partner = policy::balance_partner(shared.topology, w_.id, round);
    if (partner == no_worker) return;
    role_ = Role::balancing;
    if (w_.policy().balance)
      steal_queued({w_.policy(), view_, w_.id, partner}, partner, tuning::look_size);
    if (!shared.remote(partner).is_stuck(now_)) return;
    relieve_stuck({index(partner), index(partner) + 1}, tuning::stuck_after);
    if (shared.has_reserve() && !shared.watch.has_parked_worker()) shared.watchdog.ring(w_.host);
  }

  // The earliest time at which something that it had to leave may be taken.
  [[nodiscard]] Instant next_stealable() const noexcept { return next_stealable_; }

 private:
  using Fiber = H::Fiber;
  using Theft = policy::Theft<View<H>>;

  bool visit(WorkerId victim, std::size_t depth) noexcept {
    if (index(victim) >= w_.shared.seats_built()) return false;
    Remote<H>& remote = w_.shared.remote(victim);
    // A parked worker sees to its own timers and I/O, and a spare may have no poller yet.
    if (remote.gate.is_parked() && remote.inbox.empty()) return false;
    const Theft theft{w_.policy(), view_, w_.id, victim};
    deferred_ = false;
    view_.set_self_idle(w_.is_idle());
    const bool served = serve_events(theft, remote);
    if (served && w_.remote.waiting() != 0 && role_ == Role::idle) return true;
    return steal_queued(theft, victim, depth) || steal_inbox(theft, victim) ||
           steal_next(theft, victim) || served;
  }

  // These are wakeups, not thefts: their costs decide where each fiber goes.
  bool serve_events(const Theft& theft, Remote<H>& victim) noexcept {
    bool served = false;
    if (is_stealable(theft.timer_stealable_at(victim.timers.next_offer()))) {
      w_.count(Count::stole_timers);
      placer_.fire_timers(victim);
      served = true;
    }
    if (victim.poller->is_in_use() &&
        now_ - victim.polled_at.get() >= tuning::least_patience + delay_ &&
        victim.poller->may_have_work(now_) && w_.poll_io(victim, policy::Effort::thorough)) {
      w_.count(Count::stole_io);
      served = true;
    }
    return served;
  }

  bool steal_queued(const Theft& theft, WorkerId victim, std::size_t depth) noexcept {
    const Count evening = role_ == Role::balancing ? Count::stole_balance : Count::stole_imbalance;
    for (auto& queue : w_.shared.remote(victim).queues) {
      if (queue.size() == 0) continue;
      const std::size_t most = policy::theft_size(queue.size());
      std::size_t taken = 0;
      bool impatient = false;
      queue.offer_to(
          std::max(depth, most),
          [&](const policy::Offer& offer) {
            if (role_ == Role::balancing) return theft.evens(offer);
            impatient = is_stealable(cut_short(theft.patience_ends(offer), victim));
            return taken != 0 ? impatient
                              : (impatient || (delay_ == Duration::zero() && theft.evens(offer))) &&
                                    is_mine(theft, victim);
          },
          [&](Fiber& fiber) {
            keep(fiber, impatient ? Count::stole_impatient : evening);
            return ++taken < most && impatient;
          });
      if (taken > 1 || (taken == 1 && queue.size() != 0 && impatient)) placer_.call_thief();
      if (taken != 0) return true;
    }
    return false;
  }

  // An inbox can only be taken whole, so what is not yet stealable is sent back.
  bool steal_inbox(const Theft& theft, WorkerId victim) noexcept {
    auto& inbox = w_.shared.remote(victim).inbox;
    if (inbox.empty() || !is_stealable(cut_short(inbox.stealable_at(), victim)) ||
        !is_mine(theft, victim))
      return false;
    std::size_t stealable = 0;
    inbox.drain([&](Fiber& fiber) {
      if (fiber.pinned || !is_stealable(cut_short(fiber.due + fiber.patience, victim)))
        return w_.shared.send(victim, fiber, fiber.patience);
      ++stealable;
      keep(fiber, Count::stole_impatient);
    });
    if (stealable > 1) placer_.call_thief();
    return stealable != 0;
  }

  bool steal_next(const Theft& theft, WorkerId victim) noexcept {
    auto& next = w_.shared.remote(victim).next;
    const auto seen = next.peek();
    if (!seen || !is_stealable(cut_short(theft.handoff_stealable_at(seen->offer), victim)) ||
        !is_mine(theft, victim) || !next.try_take(seen->item)) {
      return false;
    }
    keep(*seen->item, Count::stole_handoff);
    return true;
  }

  // However patient a fiber is, it does not wait for a worker that is stuck.
  [[nodiscard]] Instant cut_short(Instant stealable_at, WorkerId victim) const noexcept {
    const bool is_far = stealable_at != never && stealable_at > now_ + tuning::watch_period;
    return is_far && w_.shared.remote(victim).is_stuck(now_) ? now_ - delay_ : stealable_at;
  }

  bool is_stealable(Instant time) noexcept {
    if (time > now_) next_stealable_ = std::min(next_stealable_, time);
    return time <= now_ - delay_;
  }

  // Whether this worker should do the taking. If another should, that one is called.
  bool is_mine(const Theft& theft, WorkerId victim) noexcept {
    if (deferred_) return false;
    const bool has_work = role_ == Role::last_resort ||
                          (w_.remote.waiting() != 0 && !view_.reservation(w_.id).holds(now_));
    const WorkerId thief = has_work ? theft.another_thief() : theft.rightful_thief();
    if (thief == w_.id || (thief == no_worker && role_ == Role::last_resort)) return true;
    if (thief != no_worker) w_.shared.call_thief(thief, victim);
    deferred_ = true;
    return false;
  }

  // It has moved once, and has no reason to wait for this worker rather than another. The short
  // patience only keeps it from being stolen straight back.
  void keep(Fiber& fiber, Count reason) noexcept {
    w_.count(reason);
    fiber.waits_out_window = fiber.goes_first = false;
    w_.list.note_theft(std::exchange(fiber.due, now_), now_);
    w_.list.push(fiber, tuning::least_patience);
  }

  Local<H>& w_;
  Placer<H>& placer_;
  View<H> view_;
  Instant now_;
  Duration delay_;
  Instant next_stealable_ = never;
  bool deferred_ = false;  // this victim's fibers were left to another thief
  enum class Role : std::uint8_t { idle, balancing, last_resort } role_ = Role::idle;
};

}  // namespace hearth::detail::core
