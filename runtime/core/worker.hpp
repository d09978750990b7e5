// One worker: the steps by which a host takes it from one fiber to the next.
//
// The core never switches. A step that stops the running fiber returns the next, or null if the
// worker should go idle, and the host calls begin_run() or vacate() before it switches.
#pragma once

#include "core/homing.hpp"
#include "core/local.hpp"
#include "core/meter.hpp"
#include "core/placer.hpp"
#include "core/reserver.hpp"
#include "core/thief.hpp"

namespace hearth::detail::core {

template <Host H>
class Worker : public Local<H> {
 public:
  using Fiber = H::Fiber;
  using Local<H>::host, Local<H>::shared, Local<H>::remote, Local<H>::id, Local<H>::clock,
      Local<H>::list, Local<H>::running, Local<H>::policy, Local<H>::now;

  Worker(H own_host, Shared<H>& all, WorkerId own) noexcept
      : Local<H>{std::move(own_host), all, own},
        meter_{all.topology, own, remote, policy()},
        reserver_{*this},
        homing_{*this, meter_},
        placer_{*this, meter_, homing_} {
    list.set_closed(this->is_spare());
    all.watch.end_park(own);
    remote.gate.open();
    host.unparked();
    adopt_settings();
  }

  [[nodiscard]] Placer<H>& placer() noexcept { return placer_; }
  [[nodiscard]] Homing<H>& homing() noexcept { return homing_; }
  [[nodiscard]] Thief<H> thief() noexcept { return {*this, placer_}; }

  // Where the running fiber ran before.
  [[nodiscard]] WorkerId came_from() const noexcept { return meter_.came_from(); }

  // --- From one fiber to the next ---

  [[gnu::always_inline]] void begin_run(Fiber& fiber) noexcept {
    require<H>(!fiber.pinned || fiber.record.last == id, "a pinned fiber moved");
    set_running(&fiber);
    const bool is_brief = fiber.record.is_brief();
    if (!is_brief && clock.has_untimed_runs()) [[unlikely]] {
      enter(State::serving);
      tick(nullptr, false);
    }
    enter(State::running);
    clock.begin_run(is_brief);
    meter_.begin_run(fiber, clock.has_untimed_runs() ? never : now());
    reserver_.admit(fiber);
    fiber.is_at_home = false;
  }

  // No fiber runs from here until the next begin_run().
  void vacate() noexcept {
    set_running(nullptr);
    enter(State::switching);
  }

  // The running fiber waits.
  [[gnu::always_inline]] Fiber* block() noexcept {
    Fiber& fiber = *running();
    enter(State::switching);
    end_run(fiber);
    Fiber* next = choose_next();
    if (next == nullptr) reserver_.reserve(fiber);
    return next;
  }

  // For the host to add to the timers before block().
  [[nodiscard]] Timer<Fiber> timer_for(Ticket ticket, Instant until) const noexcept {
    const Duration patience = policy::patience_of(policy(), running()->record);
    return {*running(), ticket, {until, terms_of(policy(), *running(), patience, now())}};
  }

  // It lets others run. The answer is that fiber itself if none waits; otherwise the host calls
  // requeue() once the fiber's stack is out of use.
  [[gnu::always_inline]] Fiber* yield() noexcept {
    Fiber& fiber = pause();
    if (Fiber* next = pick(); next != nullptr || list.is_closed()) return next;
    fiber.due = now();
    return &fiber;
  }

  [[gnu::always_inline]] void requeue(Fiber& fiber) noexcept {
    fiber.due = now();
    list.push(fiber, policy::patience_of(policy(), fiber.record));
  }

  // It stays runnable, but its run ends here.
  [[gnu::always_inline]] Fiber& pause() noexcept {
    Fiber& fiber = *running();
    enter(State::serving);
    end_run(fiber);
    return fiber;
  }

  // It leaves for another worker. The host calls the second once the fiber's stack is out of use.
  Fiber* begin_move() noexcept {
    pause();
    reserver_.expect_nobody();
    return choose_next();
  }

  void end_move(Fiber& fiber, WorkerId to, Duration patience) noexcept {
    fiber.due = now();
    shared.send_warm(to, fiber, patience);
  }

  // It has ended, and whoever it wakes from here on may free it. end_exit() follows.
  void begin_exit() noexcept {
    if (running() != nullptr) [[likely]] {
      if (host.is_tracing()) trace_run(running(), clock.span_began(), clock.read());
      if (!clock.has_untimed_runs()) placer_.end_timed_life(*running());
    }
    set_running(nullptr);
    enter(State::exiting);
  }

  [[gnu::always_inline]] void end_exit() noexcept {
    enter(State::switching);
    reserver_.expect_nobody();
    if (!clock.skip_run()) tick(nullptr, true);
  }

  // Before the worker goes idle, it makes sure that nothing has just fallen due.
  [[gnu::always_inline]] Fiber* choose_next() noexcept {
    if (Fiber* next = pick()) [[likely]] {
      return next;
    }
    if (clock.has_untimed_runs()) tick(nullptr, false);
    if (collect(policy::Effort::thorough)) clock.restart();
    return pick();
  }

  // At a call that need not block, when RunClock::skip_call() fails: whether the fiber must yield.
  bool should_give_way() noexcept {
    clock.read_for_call();
    const Duration unattended = now() - remote.attended_at.get();
    remote.attended_at.set(now());
    put_off_watchdog(unattended);
    const Duration ran = now() - clock.span_began();
    const Priority priority = running()->priority;
    if (ran < tuning::untimed_span && policy().min_run != Policy::MinRun::off &&
        !list.has_mixed_priorities() && priority != Priority::background) {
      return false;
    }
    enter(State::serving);
    serve(unattended);
    enter(State::running);
    const bool is_draining = draining_ == running() && now() < drains_until_;
    const bool gives_way = is_draining
                               ? policy::waits_above(list.waiting(), priority)
                               : policy::should_give_way(policy(), priority, ran, list.waiting());
    if (!gives_way || list.chooses_the_running_fiber()) return list.is_closed();
    this->count(Count::gave_way);
    return true;
  }

  // The running fiber is draining a burst, and its minimum run is policy::draining_run().
  void extend_run() noexcept {
    if (!has(policy(), policy::Rule::draining)) return;
    draining_ = running();
    drains_until_ = clock.span_began() + policy::draining_run(clock.span_began() - running()->due);
  }

  // For the running fiber, at that wait for a connection's input.
  [[nodiscard]] bool may_follow_packets(unsigned wait) const noexcept {
    return wait % policy::follow_period(true) == 0 && policy().follow &&
           wait % policy::follow_period(is_near_a_shared_cpu()) == 0 &&
           policy().placement == Policy::Placement::nearest && !running()->pinned &&
           !running()->group;
  }

  // If this names a worker, the host pauses the running fiber and sends it there.
  WorkerId follow_packets(WorkerId arrival) noexcept {
    policy::PacketSource& source = running()->packet_source;
    if (std::exchange(source.worker, arrival) != arrival) source.looks = 0;
    if (source.looks < tuning::long_memory) ++source.looks;
    if (!is_near_a_shared_cpu() ||
        !policy::follows_packets(this->busy_view(), running()->record, source) ||
        shared.remote(arrival).inactive.load() || shared.remote(arrival).is_stuck(now())) {
      return no_worker;
    }
    this->count(Count::followed);
    return arrival;
  }

  // --- An idle spell, for the idler ---

  // Returns how soon a fiber is expected back, or zero.
  Duration begin_idling() noexcept {
    enter(State::idle);
    remote.idle_since.set(clock.read());
    this->review_contention();
    return reserver_.expected_return();
  }

  // A strict reservation may keep its queue waiting. What arrives at a closed list stays in the
  // inbox, and so keeps the worker awake.
  Fiber* pick_when_idle() noexcept {
    take_inbox();
    Fiber* next = nullptr;
    if (list.is_closed()) {
      next = placer_.give_away();
    } else {
      next = this->holds_queue_back() ? remote.next.take() : list.pop();
    }
    if (next == nullptr) reserver_.lapse();
    return next;
  }

  void begin_park() noexcept {
    enter(State::parked);
    remote.gate.close();
    shared.watch.begin_park(id);
  }

  void end_park() noexcept {
    shared.watch.end_park(id);
    remote.gate.open();
    enter(State::idle);
    const Instant began = now();
    this->note_parked(clock.read() - began);
    remote.run_should_end.set(now());
    remote.polled_at.set(now());
    if (remote.poller->finish_wait(now())) charge_io();
  }

  // Returns whether any of its own I/O was ready meanwhile.
  bool end_idling() noexcept {
    const bool has_served_io = served_io_at_ >= remote.idle_since.get();
    enter(State::switching);
    remote.run_should_end.set(now());
    remote.attended_at.set(now());
    remote.busy_since.set(now());
    remote.idle_since.set(never);
    return has_served_io;
  }

  // --- What falls due ---

  void take_inbox() noexcept {
    if (!remote.inbox.empty()) placer_.drain_inbox();
  }

  // Gathers what is due, as of the latest clock reading. Returns whether that took time. The next
  // chance is expected after `pace`.
  bool collect(policy::Effort effort, Duration pace = {}) noexcept {
    if (!has_current_settings()) adopt_settings();
    if (this->state() == State::idle && remote.poller->is_in_use())
      remote.run_should_end.set(now());
    take_inbox();
    const bool timers_due = remote.timers.next_due() <= now();
    if (timers_due) placer_.fire_timers(remote);
    if (!remote.poller->is_in_use()) return timers_due;
    if (!this->poll_io(remote, effort, pace)) return timers_due;
    charge_io();
    return true;
  }

  [[nodiscard]] bool has_current_settings() const noexcept {
    return version_ == shared.settings_version() && list.is_closed() == remote.inactive.load();
  }

  [[gnu::cold, gnu::noinline]] void adopt_settings() noexcept {
    version_ = shared.settings_version();
    this->adopt_policy();
    clock.allow_skipping(host.may_skip_clock() && has(policy(), policy::Rule::clock_skipping));
    host.adopt_settings();
    remote.runs_to_skip.set(0);
    if (const bool inactive = remote.inactive.load(); inactive != list.is_closed()) {
      list.set_closed(inactive);
      shared.watch.set_inactive(id, inactive);
      shared.claim(id);
      if (inactive) shared.hand_over_watch(this->alarm(), id, now(), true);
    }
  }

 private:
  using Local<H>::enter, Local<H>::set_running;

  // Whether this worker shares its CPU, or the one at which the running fiber's packets arrive.
  [[nodiscard]] bool is_near_a_shared_cpu() const noexcept {
    const WorkerId source = running()->packet_source.worker;
    return this->shares_cpu() ||
           (source != no_worker && now() < shared.remote(source).shares_cpu_until.get());
  }

  // With a worker parked the timer is left to ring, once, and is then not set again.
  void put_off_watchdog(Duration unattended) noexcept {
    if (unattended > 2 * tuning::spare_after) [[unlikely]] {
      shared.watchdog.note_holdup(unattended, now());
    }
    if (shared.watchdog.is_due(now()) && !shared.watch.has_parked_worker()) [[unlikely]] {
      shared.watchdog.arm(host, now());
    }
  }

  // A poller makes transfers for fibers, so its time is part of the worker's load.
  void charge_io() noexcept {
    served_io_at_ = now();
    meter_.add_overhead(clock.read() - served_io_at_);
  }

  [[gnu::always_inline]] Fiber* pick() noexcept {
    take_inbox();
    return list.pop();
  }

  [[gnu::always_inline]] void end_run(Fiber& fiber) noexcept {
    if (!fiber.record.is_brief() || !clock.skip_run()) tick(&fiber, true);
    fiber.stopped_at = now();
  }

  // Ends a timed span. `ended` is the fiber whose run closed it, unless that has exited.
  [[gnu::noinline]] void tick(Fiber* ended, bool run_ended) noexcept {
    const Span span = clock.end_span(run_ended);
    put_off_watchdog(now() - remote.attended_at.get());
    const Duration waited = meter_.end_span(ended, span, now());
    if (ended != nullptr && ended->group && policy().groups != Policy::Groups::off) {
      ended->group->charge(this->view(), this->seat.llc, span.length, waited);
    }
    if (host.is_tracing() || version_ != shared.settings_version()) [[unlikely]] {
      trace_span(span.runs == 1 ? ended : nullptr, span.length);
    }
    list.review();
    if (serve(remote.mean_run.get())) clock.restart();
  }

  // What a busy worker does by the clock. Returns whether that took time.
  bool serve(Duration pace) noexcept {
    const bool took_time = collect(policy::Effort::thrifty, pace);
    if (now() < next_review_) return took_time;
    review();
    return true;
  }

  // The slow period of a worker that may never be idle.
  [[gnu::noinline]] void review() noexcept {
    next_review_ = now() + (this->is_spare() ? tuning::watch_period : tuning::balance_period);
    clock.review();
    list.shrink();
    placer_.begin_balance_period();
    this->review_contention();
    if (!list.is_closed()) thief().balance(reviews_++);
  }

  // A trace that began during this span is adopted first, so that a long run is not left out.
  void trace_span(const Fiber* alone, Duration length) noexcept {
    const bool was_tracing = host.is_tracing();
    if (!has_current_settings()) adopt_settings();
    if (!host.is_tracing()) return;
    if (alone != nullptr || !was_tracing) trace_run(alone, now() - length, now());
    remote.runs_to_skip.set(0);
  }

  [[gnu::cold]] void trace_run(const Fiber* fiber, Instant began, Instant ended) noexcept {
    const WorkerId before = fiber != nullptr ? came_from() : id;
    host.trace({TraceEvent::Kind::run, unknown_fiber, began, ended, before}, fiber);
  }

  unsigned version_ = 0;
  unsigned reviews_ = 0;
  Instant next_review_;
  const Fiber* draining_ = nullptr;
  Instant drains_until_;
  Instant served_io_at_;
  Meter<H> meter_;
  Reserver<H> reserver_;
  Homing<H> homing_;
  Placer<H> placer_;
};

}  // namespace hearth::detail::core
