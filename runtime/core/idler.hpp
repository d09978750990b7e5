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
    const Duration expected = w_.begin_idling();
    const Instant began = w_.now();
    const bool shares_cpu = w_.is_spare() || w_.shares_cpu();
    spell_ = {.spin_until = began + spin_.begin(w_.policy(), expected, shares_cpu),
              .look_at = began,
              .look_far_at = began + tuning::slow_look_period,
              .expects_fiber = expected != Duration::zero()};
    // Whatever left the worker idle has just polled, and so does a park.
    for (auto effort = policy::Effort::thrifty;; w_.clock.read()) {
      w_.collect(std::exchange(effort, policy::Effort::thrifty));
      if (auto* fiber = w_.pick_when_idle()) {
        go_busy(began);
        return fiber;
      }
      if (shared_.is_stopping()) return nullptr;
      if (look_around(!keeps_spinning())) continue;
      if (keeps_spinning()) {
        w_.host.spin(next_alarm());
        effort = policy::Effort::thorough;
      } else {
        w_.list.shrink();
        park();
      }
    }
  }

 private:
  struct Spell {
    Instant spin_until;
    Instant look_at;
    Instant look_far_at;
    bool expects_fiber = false;
    Instant next_stealable = never;  // when something that the last look left may be taken
    bool is_searching = false;
    bool has_swept = false;  // since it last parked
    bool has_parked = false;
  };

  bool look_around(bool about_to_park) noexcept {
    const WorkerId victim =
        remote_.victim.load() == no_worker ? no_worker : remote_.victim.exchange(no_worker);
    if (w_.now() < spell_.look_at && !about_to_park && victim == no_worker) return false;
    spell_.next_stealable = never;
    if (w_.list.is_closed()) {
      spell_.spin_until = w_.now();
      return false;
    }
    spell_.is_searching =
        spell_.is_searching ||
        (!w_.shares_cpu() && shared_.idle_set.begin_search(w_.seat, tuning::searchers_per_shard));
    spell_.look_at =
        w_.now() + (spell_.is_searching ? tuning::look_period : tuning::slow_look_period);
    if (policy::steals(w_.policy()) && search(victim, about_to_park)) return true;
    if (!spell_.is_searching && !spell_.expects_fiber) {
      spell_.spin_until = w_.now();
    }
    // Again at each look, since a waker may have claimed this worker for a fiber that was then
    // stolen.
    if (remote_.inbox.empty()) shared_.idle_set.add(w_.seat, w_.now());
    return false;
  }

  bool search(WorkerId victim, bool about_to_park) noexcept {
    Thief<H> thief = w_.thief();
    bool found = victim != no_worker && thief.answer_call(victim);
    if (w_.is_spare() && about_to_park)
      found |= w_.thief().relieve_stuck({0, shared_.seats_built()}, tuning::spare_after);
    const auto sweep = [&](ShardId shard) {
      found |= thief.sweep(shard);
      spell_.has_swept = true;
    };
    shared_.watch.sweep_if_due(w_.id, w_.now(), about_to_park, w_.alarm(), sweep);
    if (may_be_watcher_) shared_.watch.sweep_far_if_due(w_.id, w_.now(), sweep);
    if (!found && spell_.is_searching) {
      const bool far = w_.now() >= spell_.look_far_at;
      if (far) spell_.look_far_at = w_.now() + tuning::slow_look_period;
      found = thief.look_nearby(round_++, far);
    }
    spell_.next_stealable = thief.next_stealable();
    return found;
  }

  void stop_searching() noexcept {
    if (std::exchange(spell_.is_searching, false)) shared_.idle_set.end_search(w_.seat);
  }

  [[nodiscard]] bool keeps_spinning() const noexcept {
    return w_.now() < spell_.spin_until ||
           policy::is_worth_spinning_for(w_.policy(), remote_.timers.next_due(), w_.now());
  }

  // When a spinning worker next has anything to do, unless work is sent to it.
  [[nodiscard]] Instant next_alarm() const noexcept {
    const auto if_ahead = [this](Instant time) { return time > w_.now() ? time : never; };
    return std::min({spell_.look_at, remote_.timers.next_due(), if_ahead(spell_.spin_until),
                     if_ahead(remote_.reserved_until.get())});
  }

  void park() noexcept {
    const Instant now = w_.now();
    require<H>(w_.remote.next.empty(), "a worker would park on a runnable fiber");
    stop_searching();
    w_.clock.stop_skipping();
    if (spin_.usual_spell() > w_.alarm().period / 2)
      shared_.watch.stand_down(w_.id, now, w_.alarm());
    // To set a timer costs more than most reservations save, so others withdraw a soft one.
    Instant alarm = remote_.timers.next_due();
    if (w_.holds_queue_back()) alarm = std::min(alarm, remote_.reserved_until.get());
    {
      [[maybe_unused]] const auto exclusive = remote_.poller->exclude_others();
      heed_alarm();
      w_.begin_park();
      may_be_watcher_ = true;
      alarm = std::min(alarm, alarm_as_watcher(now));
      if (alarm > now && remote_.inbox.empty() && remote_.victim.load() == no_worker &&
          w_.has_current_settings() && !shared_.is_stopping()) {
        w_.count(Count::parks);
        spell_.has_parked = true;
        spell_.has_swept = false;
        remote_.poller->wait(alarm == never ? Duration::max() : alarm - now);
      }
      w_.end_park();
      spell_.look_at = w_.now();
      heed_alarm();
    }
    w_.host.unparked();
    spell_.next_stealable = never;
  }

  void heed_alarm() noexcept {
    if (remote_.poller->take_alarm()) shared_.watch.note_alarm(w_.id);
  }

  Instant alarm_as_watcher(Instant now) noexcept {
    if (!policy::steals(w_.policy()) || w_.list.is_closed()) {
      shared_.watch.resign(w_.id);
      if (policy::steals(w_.policy())) {
        shared_.watch.pass_on(w_.id, now, [this](WorkerId id) { shared_.remote(id).unpark(); });
      }
      return never;
    }
    Instant sweep = shared_.watch.volunteer(w_.id, now, far_needed_);
    if (w_.is_spare()) sweep = std::min(sweep, now + tuning::watch_period);
    const Instant stealable = spell_.next_stealable;
    return spell_.has_swept && stealable > now ? std::min(sweep, stealable) : sweep;
  }

  void go_busy(Instant began) noexcept {
    const Duration busy_before = began - remote_.busy_since.get();
    const bool has_served_io = w_.end_idling();
    spin_.end({w_.now() - began, busy_before, has_served_io});
    stop_searching();
    shared_.idle_set.claim(w_.seat);
    if (!spell_.has_parked) w_.count(Count::spins);
    // A policy that this worker has yet to adopt may be one that steals.
    if (policy::steals(w_.policy()) || !w_.has_current_settings()) {
      shared_.hand_over_watch(w_.alarm(), w_.id, w_.now(), std::exchange(may_be_watcher_, false));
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
  Instant far_needed_;
  bool may_be_watcher_ = true;  // it has parked since it was last busy, as all have at first
  unsigned round_ = 0;
};

}  // namespace hearth::detail::core
