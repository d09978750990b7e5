#include "sched/idler.hpp"

#include <algorithm>

#include "os/cpu.hpp"
#include "sched/thief.hpp"

namespace hearth::detail {

Idler::Idler(Worker& worker) noexcept
    : worker_{worker}, scheduler_{worker.scheduler()}, station_{worker.station()} {}

Fiber* Idler::wait_for_work() noexcept {
  const Instant began = worker_.clock().read();
  spin_until_ = began + spin_.begin(worker_.policy(), worker_.expected_return());
  station_.idle_since.set(began);
  look_at_ = began;
  has_parked_ = false;
  may_follow_lead_ = true;
  for (;; worker_.clock().read()) {
    worker_.collect(Poller::Effort::thorough);
    if (Fiber* fiber = worker_.pick_when_idle()) {
      go_busy(worker_.clock().now() - began);
      return fiber;
    }
    worker_.lapse_reservation();
    if (scheduler_.is_stopping()) return nullptr;
    const bool spinning = keeps_spinning();
    if (look_around(!spinning)) continue;
    if (spinning || keeps_spinning()) {
      os::relax();
    } else {
      park();
    }
  }
}

bool Idler::look_around(bool about_to_park) noexcept {
  const Instant now = worker_.clock().now();
  const WorkerId tip =
      station_.tip.load() == no_worker ? no_worker : station_.tip.exchange(no_worker);
  if (now < look_at_ && !about_to_park && tip == no_worker) return false;
  look_at_ = now + tuning::look_period;
  lead_ = never;
  if (policy::steals(worker_.policy())) {
    Thief thief{worker_};
    if (tip != no_worker && thief.look_at(tip)) return true;
    if (now >= scheduler_.next_sweep().get() && scheduler_.watch().is_held_by(worker_.id())) {
      scheduler_.next_sweep().set(now + tuning::watch_period);
      if (thief.sweep()) return true;
    } else if (thief.look_nearby(round_++)) {
      return true;
    }
    lead_ = thief.lead();
  }
  // Again at each look, since a waker may have claimed this worker for a fiber that was then
  // stolen.
  if (station_.inbox.empty()) scheduler_.idle_set().add(worker_.seat());
  return false;
}

// A lead is followed once between parks. A worker that keeps up with its own queue offers an
// endless series of them.
bool Idler::keeps_spinning() noexcept {
  const Instant now = worker_.clock().now();
  const Policy& policy = worker_.policy();
  if (now < spin_until_) return true;
  if (policy::wake_time_for(policy, station_.timers.next_due(), now) <= now) return true;
  if (!may_follow_lead_ || !policy.spin || policy::wake_time_for(policy, lead_, now) > now) {
    return false;
  }
  may_follow_lead_ = false;
  spin_until_ = look_at_ = lead_;
  return true;
}

void Idler::park() noexcept {
  const Instant now = worker_.clock().now();
  if (now >= worker_.stack_pool().trim_due()) return worker_.trim_memory();
  scheduler_.idle_set().set_expectant(worker_.seat(), false);
  Instant alarm = std::min(worker_.stack_pool().trim_due(),
                           policy::own_alarm(worker_.policy(), station_.timers.next_due(),
                                             worker_.reservation(), station_.queued() != 0, now));
  {
    const auto exclusive = station_.poller->exclude_others();
    station_.gate.close();
    scheduler_.watch().begin_park();
    if (keeps_watch(now)) {
      const Instant for_lead = policy::wake_time_for(worker_.policy(), lead_, now);
      alarm = std::min({alarm, scheduler_.next_sweep().get(), for_lead > now ? for_lead : never});
    }
    if (alarm > now && station_.inbox.empty() && station_.tip.load() == no_worker &&
        worker_.has_current_policy() && !scheduler_.is_stopping()) {
      worker_.count(Count::parks);
      has_parked_ = may_follow_lead_ = true;
      station_.poller->wait(alarm == never ? Duration::max() : alarm - now);
    }
    scheduler_.watch().end_park();
    station_.gate.open();
  }
  look_at_ = worker_.clock().read();
  lead_ = never;
  worker_.poll_io(station_, Poller::Effort::thrifty);
}

bool Idler::keeps_watch(Instant now) noexcept {
  Watch& watch = scheduler_.watch();
  if (policy::steals(worker_.policy()))
    return watch.keeps_watching(worker_.id(), now, seen_activity_at_);
  watch.resign(worker_.id());
  return false;
}

void Idler::go_busy(Duration spell) noexcept {
  station_.run_should_end.set(worker_.clock().now());
  station_.busy_since.set(worker_.clock().now());
  station_.idle_since.set(never);
  scheduler_.idle_set().claim(worker_.seat());
  spin_.end(spell, has_parked_);
  if (!has_parked_) worker_.count(Count::spins);
  // A policy that this worker has yet to adopt may be one that steals.
  if (scheduler_.watch().needs_holder(worker_.id()) &&
      (policy::steals(worker_.policy()) || !worker_.has_current_policy())) {
    scheduler_.call_watcher();
  }
}

}  // namespace hearth::detail
