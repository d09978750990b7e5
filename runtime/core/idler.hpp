// What a worker does with nothing to run: spin, search the others, and park.
//
// Waiting for its own fiber or timer, a worker spins on lines of its own, which costs the others
// nothing. Searching reads theirs, so only a few workers of a shard may do it at once. The rest
// park unless they expect a fiber back.
#pragma once

#include "core/worker.hpp"
#include "policy/spin.hpp"

namespace hearth::detail::core {

template <Host H>
class Idler {
 public:
  explicit Idler(Worker<H>& worker) noexcept
      : w_{worker}, shared_{worker.shared}, remote_{worker.remote} {}

  // One idle spell. Returns null when the scheduler stops.
  H::Fiber* wait_for_work() noexcept {
    w_.enter(State::idle);
    const Instant began = w_.clock.read();
    remote_.idle_since.set(began);
    spell_ = {.spin_until = began + spin_.begin(w_.policy(), w_.reserver.expected_return()),
              .look_at = began,
              .look_far_at = began + tuning::far_look_period};
    for (;; w_.clock.read()) {
      w_.collect(policy::Effort::thorough);
      if (auto* fiber = w_.pick_when_idle()) {
        go_busy(w_.now() - began);
        return fiber;
      }
      w_.reserver.lapse(w_.now());
      if (shared_.is_stopping()) return nullptr;
      const bool spinning = keeps_spinning();
      if (look_around(!spinning)) continue;
      if (keeps_spinning()) {
        w_.host.spin(next_alarm());
      } else {
        park();
      }
    }
  }

 private:
  struct Spell {
    Instant spin_until;
    Instant look_at;
    Instant look_far_at;
    Instant next_ripe = never;  // when something that the last look left may be taken
    bool is_searching = false;
    bool has_waited_for_ripe = false;  // since it last parked
    bool has_parked = false;
  };

  bool look_around(bool about_to_park) noexcept {
    const WorkerId victim =
        remote_.victim.load() == no_worker ? no_worker : remote_.victim.exchange(no_worker);
    if (w_.now() < spell_.look_at && !about_to_park && victim == no_worker) return false;
    spell_.next_ripe = never;
    if (w_.list.is_closed()) {
      spell_.spin_until = w_.now();
      return false;
    }
    spell_.is_searching =
        spell_.is_searching || shared_.idle_set.begin_search(w_.seat, tuning::searchers_per_shard);
    spell_.look_at =
        w_.now() + (spell_.is_searching ? tuning::look_period : tuning::slow_look_period);
    if (policy::steals(w_.policy()) && search(victim)) return true;
    if (!spell_.is_searching && w_.reserver.expected_return() == Duration::zero()) {
      spell_.spin_until = w_.now();
    }
    // Again at each look, since a waker may have claimed this worker for a fiber that was then
    // stolen.
    if (remote_.inbox.empty()) shared_.idle_set.add(w_.seat, w_.now());
    return false;
  }

  bool search(WorkerId victim) noexcept {
    Thief<H> thief{w_};
    bool found = victim != no_worker && thief.look_at(victim);
    if (may_be_watcher_) {
      shared_.watch.sweep_if_due(w_.id, w_.now(),
                                 [&](ShardId shard) { found |= thief.sweep(shard); });
    }
    if (!found && spell_.is_searching) {
      const bool far = w_.now() >= spell_.look_far_at;
      if (far) spell_.look_far_at = w_.now() + tuning::far_look_period;
      found = thief.look_nearby(round_++, far);
    }
    spell_.next_ripe = thief.next_ripe();
    return found;
  }

  void stop_searching() noexcept {
    if (std::exchange(spell_.is_searching, false)) shared_.idle_set.end_search(w_.seat);
  }

  // It waits for another's fiber to ripen once between parks. A worker that keeps up with its own
  // queue offers an endless series of them.
  bool keeps_spinning() noexcept {
    const Instant now = w_.now();
    const Policy& policy = w_.policy();
    if (now < spell_.spin_until) return true;
    if (policy::wake_time_for(policy, remote_.timers.next_due(), now) <= now) return true;
    if (spell_.has_waited_for_ripe || !policy.spin ||
        policy::wake_time_for(policy, spell_.next_ripe, now) > now) {
      return false;
    }
    spell_.has_waited_for_ripe = true;
    spell_.spin_until = spell_.look_at = spell_.next_ripe;
    return true;
  }

  // When a spinning worker next has anything to do, unless work is sent to it.
  [[nodiscard]] Instant next_alarm() const noexcept {
    const auto if_ahead = [this](Instant time) { return time > w_.now() ? time : never; };
    return std::min({spell_.look_at, remote_.timers.next_due(), if_ahead(spell_.spin_until),
                     if_ahead(w_.reserver.current().until)});
  }

  void park() noexcept {
    const Instant now = w_.now();
    require<H>(w_.remote.next.empty(), "a worker would park on a runnable fiber");
    stop_searching();
    w_.clock.stop_skipping();
    Instant alarm = policy::own_alarm(w_.policy(), remote_.timers.next_due(), w_.reserver.current(),
                                      remote_.queued() != 0, now);
    {
      [[maybe_unused]] const auto exclusive = remote_.poller->exclude_others();
      w_.enter(State::parked);
      remote_.gate.close();
      shared_.watch.begin_park(w_.id);
      may_be_watcher_ = true;
      alarm = std::min(alarm, alarm_as_watcher(now));
      if (alarm > now && remote_.inbox.empty() && remote_.victim.load() == no_worker &&
          w_.has_current_settings() && !shared_.is_stopping()) {
        w_.count(Count::parks);
        spell_.has_parked = true;
        spell_.has_waited_for_ripe = false;
        remote_.poller->wait(alarm == never ? Duration::max() : alarm - now);
      }
      shared_.watch.end_park(w_.id);
      remote_.gate.open();
      w_.enter(State::idle);
    }
    w_.host.unparked();
    spell_.look_at = w_.clock.read();
    spell_.next_ripe = never;
    w_.poll_io(remote_, policy::Effort::thrifty);
  }

  Instant alarm_as_watcher(Instant now) noexcept {
    if (!policy::steals(w_.policy()) || w_.list.is_closed()) {
      shared_.watch.resign(w_.id);
      return never;
    }
    const Instant sweep = shared_.watch.volunteer(w_.id, now, watch_needed_);
    const Instant ripe = policy::wake_time_for(w_.policy(), spell_.next_ripe, now);
    return sweep != never && ripe > now ? std::min(sweep, ripe) : sweep;
  }

  void go_busy(Duration length) noexcept {
    w_.enter(State::switching);
    remote_.run_should_end.set(w_.now());
    remote_.attended_at.set(w_.now());
    remote_.busy_since.set(w_.now());
    remote_.idle_since.set(never);
    stop_searching();
    shared_.idle_set.claim(w_.seat);
    spin_.end(length, spell_.has_parked);
    if (!spell_.has_parked) w_.count(Count::spins);
    // A policy that this worker has yet to adopt may be one that steals.
    if (policy::steals(w_.policy()) || !w_.has_current_settings()) {
      shared_.hand_over_watch(w_.id, std::exchange(may_be_watcher_, false));
    } else {
      shared_.watch.resign(w_.id);
    }
    w_.clock.restart();
    w_.list.restart();
  }

  Worker<H>& w_;
  Shared<H>& shared_;
  Remote<H>& remote_;
  policy::SpinRecord spin_;
  Spell spell_;
  Watch<typename H::Memory>::LastNeeded watch_needed_;
  bool may_be_watcher_ = true;  // it has parked since it was last busy, as all have at first
  unsigned round_ = 0;
};

}  // namespace hearth::detail::core
