// One worker: its state, and the steps by which a host takes it from one fiber to the next.
//
// The core never switches. A step that stops the running fiber returns the next, or null if the
// worker should go idle, and the host calls begin_run() or vacate() before it switches.
#pragma once

#include <atomic>

#include "core/homing.hpp"
#include "core/line_probe.hpp"
#include "core/meter.hpp"
#include "core/reserver.hpp"
#include "core/run_list.hpp"
#include "core/thief.hpp"
#include "policy/follow.hpp"
#include "policy/spin.hpp"

namespace hearth::detail::core {

template <Host H>
class Worker {
 public:
  using Fiber = H::Fiber;

  Worker(H own_host, Shared<H>& all, WorkerId own) noexcept
      : host{std::move(own_host)},
        shared{all},
        remote{all.remote(own)},
        seat{all.topology.seat(own)},
        id{own},
        clock{host, all, remote},
        list{remote, policy_, clock.now()},
        meter{all.topology, own, remote, policy_},
        reserver{host, all, own},
        kinds{all.kinds, all.topology.workers()} {
    list.set_closed(all.topology.is_spare(own));
    all.watch.end_park(own);
    remote.gate.open();
    host.unparked();
    adopt_settings();
  }
  Worker(Worker&&) = delete;

  [[nodiscard]] State state() const noexcept { return state_; }
  [[nodiscard]] Fiber* running() const noexcept { return running_; }

  // For any thread.
  [[nodiscard]] bool is_running(const Fiber& fiber) noexcept {
    return std::atomic_ref{running_}.load(std::memory_order_relaxed) == &fiber;
  }

  [[nodiscard]] const Policy& policy() const noexcept { return policy_; }
  [[nodiscard]] Instant now() const noexcept { return clock.now(); }
  [[nodiscard]] View<H> view() const noexcept { return {shared, now(), &seat, is_idle()}; }
  [[nodiscard]] View<H> busy_view() const noexcept { return {shared, now(), &seat}; }
  [[nodiscard]] AlarmSetter<H> alarm() const noexcept {
    return {host, policy::watch_period(rivalry.shares_cpu(now()))};
  }
  [[nodiscard]] Placer<H> placer() noexcept { return Placer<H>{*this}; }
  [[nodiscard]] Homing<H> homing() noexcept { return Homing<H>{*this}; }
  void count(Count count) noexcept { remote.counters.add(count); }

  // Whether a fiber that arrived now would run at once.
  [[nodiscard]] bool is_free() const noexcept {
    return state_ != State::running && state_ != State::serving && remote.next.empty() &&
           (remote.queued() == 0 || holds_queue_back());
  }

  [[nodiscard]] bool is_idle() const noexcept {
    return is_free() && remote.inbox.empty() && !list.is_closed();
  }

  void enter(State next) noexcept {
    require<H>(may_follow(state_, next), "a worker's state changed out of order");
    state_ = next;
  }

  // --- From one fiber to the next ---

  [[gnu::always_inline]] void begin_run(Fiber& fiber) noexcept {
    require<H>(!fiber.pinned || fiber.record.last == id, "a pinned fiber moved");
    std::atomic_ref{running_}.store(&fiber, std::memory_order_relaxed);
    const bool is_brief = fiber.record.is_brief();
    if (!is_brief && clock.has_untimed_runs()) [[unlikely]] {
      enter(State::serving);
      tick(nullptr, false);
    }
    enter(State::running);
    clock.begin_run(is_brief);
    meter.begin_run(fiber, clock.has_untimed_runs() ? never : now());
    reserver.admit(fiber, now());
    fiber.is_at_home = false;
  }

  // No fiber runs from here until the next begin_run().
  void vacate() noexcept {
    std::atomic_ref{running_}.store(nullptr, std::memory_order_relaxed);
    enter(State::switching);
  }

  // The running fiber waits.
  [[gnu::always_inline]] Fiber* block() noexcept {
    Fiber& fiber = *running_;
    enter(State::switching);
    end_run(&fiber);
    Fiber* next = choose_next();
    if (next == nullptr) reserver.reserve(policy_, fiber, now());
    return next;
  }

  // For the host to add to the timers before block().
  [[nodiscard]] Timer<Fiber> timer_for(Ticket ticket, Instant until) const noexcept {
    const Duration patience = policy::patience_of(policy_, running_->record);
    return {*running_, ticket, {until, terms_of(policy_, *running_, patience, now())}};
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
    list.push(fiber, policy::patience_of(policy_, fiber.record));
  }

  // It stays runnable, but its run ends here.
  [[gnu::always_inline]] Fiber& pause() noexcept {
    Fiber& fiber = *running_;
    enter(State::serving);
    end_run(&fiber);
    return fiber;
  }

  // It leaves for another worker. The host calls the second once the fiber's stack is out of use.
  Fiber* begin_move() noexcept {
    pause();
    reserver.expect_nobody();
    return choose_next();
  }

  void end_move(Fiber& fiber, WorkerId to, Duration patience) noexcept {
    fiber.due = now();
    shared.send_warm(to, fiber, patience);
  }

  // It has ended, and whoever it wakes from here on may free it. end_exit() follows.
  void begin_exit() noexcept {
    if (running_ != nullptr) [[likely]] {
      if (host.is_tracing()) trace_run(running_, clock.span_began(), clock.read());
      if (!clock.has_untimed_runs()) end_timed_life(*running_);
    }
    std::atomic_ref{running_}.store(nullptr, std::memory_order_relaxed);
    enter(State::exiting);
  }

  [[gnu::always_inline]] void end_exit() noexcept {
    enter(State::switching);
    reserver.expect_nobody();
    end_run(nullptr);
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

  // The same for a worker with no fiber, whose strict reservation may keep its queue waiting.
  Fiber* pick_when_idle() noexcept {
    if (list.is_closed()) {
      take_inbox();
      return placer()
          .give_away();  // what arrives from here on stays in the inbox, and so keeps it awake
    }
    return holds_queue_back() ? remote.next.take() : pick();
  }

  // At a call that need not block, when RunClock::skip_call() fails: whether the fiber must yield.
  bool should_give_way() noexcept {
    clock.read_for_call();
    const Duration unattended = now() - remote.attended_at.get();
    remote.attended_at.set(now());
    put_off_watchdog(unattended);
    const Duration ran = now() - clock.span_began();
    if (ran < tuning::untimed_span && policy_.min_run != Policy::MinRun::off &&
        !list.has_mixed_priorities() && running_->priority != Priority::background) {
      return false;
    }
    enter(State::serving);
    serve(unattended);
    enter(State::running);
    const bool is_draining = draining_ == running_ && now() < drains_until_;
    const bool gives_way =
        is_draining ? policy::waits_above(list.waiting(), running_->priority)
                    : policy::should_give_way(policy_, running_->priority, ran, list.waiting());
    if (!gives_way || list.chooses_the_running_fiber()) return list.is_closed();
    count(Count::gave_way);
    return true;
  }

  // The running fiber is draining a burst, and its minimum run is policy::draining_run().
  void extend_run() noexcept {
    if (!has(policy_, policy::Rule::draining)) return;
    draining_ = running_;
    drains_until_ = clock.span_began() + policy::draining_run(clock.span_began() - running_->due);
  }

  [[nodiscard]] bool may_follow_packets(unsigned wait) const noexcept {
    return policy::may_follow_packets(policy_, shared.topology, as_follower(), wait) &&
           !running_->pinned && !running_->group;
  }

  // If this names a worker, the host pauses the running fiber and sends it there.
  WorkerId follow_packets(WorkerId arrival) noexcept {
    const WorkerId to = policy::follow_packets(policy_, busy_view(), as_follower(), arrival, now());
    if (to == no_worker || shared.remote(to).dormant.load() || shared.remote(to).is_stuck(now())) {
      return no_worker;
    }
    count(Count::followed);
    return to;
  }

  // --- What falls due ---

  void take_inbox() noexcept {
    if (!remote.inbox.empty()) placer().drain_inbox();
  }

  // Gathers what is due, as of the latest clock reading. Returns whether that took time. The next
  // chance is expected after `pace`.
  bool collect(policy::Effort effort, Duration pace = {}) noexcept {
    if (!has_current_settings()) adopt_settings();
    if (state_ == State::idle && remote.poller->is_in_use()) remote.run_should_end.set(now());
    take_inbox();
    const bool timers_due = remote.timers.next_due() <= now();
    if (timers_due) fire_timers(remote);
    if (!remote.poller->is_in_use()) return timers_due;
    remote.polled_at.set(now());
    if (!poll_io(remote, effort, pace)) return timers_due;
    charge_io();
    return true;
  }

  // After a park.
  void finish_wait() noexcept {
    remote.run_should_end.set(now());
    if (remote.poller->finish_wait(now())) charge_io();
  }

  // When it last found any of its own I/O ready.
  [[nodiscard]] Instant served_io_at() const noexcept { return served_io_at_; }

  void review_rivalry() noexcept {
    if (shared.topology.is_spare(id)) return;  // which is there to share a CPU
    if (!has(policy_, policy::Rule::rivalry)) return;
    if (rivalry.is_due(now()) && rivalry.sample(now(), host.cpu_time())) count(Count::shared_cpu);
  }

  // These serve this worker or another. A poller tells of a fiber through Placer::wake().
  void fire_timers(Remote<H>& owner) noexcept {
    owner.timers.fire(now(), [this](Fiber& fiber, Instant due) { placer().place(fiber, due); });
  }

  bool poll_io(Remote<H>& owner, policy::Effort effort, Duration pace = {}) noexcept {
    require<H>(state_ != State::running, "I/O would pass for the running fiber's wakeups");
    return owner.poller->poll(effort, now(), now() + pace);
  }

  [[nodiscard]] bool has_current_settings() const noexcept {
    return version_ == shared.settings_version() && list.is_closed() == remote.dormant.load();
  }

  [[gnu::cold, gnu::noinline]] void adopt_settings() noexcept {
    version_ = shared.settings_version();
    policy_ = shared.policy();
    clock.allow_skipping(has(policy_, policy::Rule::clock_skipping));
    host.adopt_settings();
    remote.runs_to_skip.set(0);
    if (const bool dormant = remote.dormant.load(); dormant != list.is_closed()) {
      list.set_closed(dormant);
      shared.watch.set_dormant(id, dormant);
      shared.claim(id);
      if (dormant) shared.hand_over_watch(alarm(), id, now(), true);
    }
  }

  // Its parts, which the placer, the thief and the idler share.
  H host;
  Shared<H>& shared;
  Remote<H>& remote;
  const Seat& seat;
  const WorkerId id;
  RunClock<H> clock;
  RunList<H> list;
  Meter<H> meter;
  Reserver<H> reserver;
  KindCache<typename H::Memory> kinds;
  Duration unsampled_visits{};  // about how long they took, since one was timed
  LineProbe line_probe;
  Balancer balancer;
  policy::Rivalry rivalry;

 private:
  [[nodiscard]] policy::Follower as_follower() const noexcept {
    return {running_->record, id, rivalry.shares_cpu(now())};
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
    list.mark_end();
    meter.add_overhead(clock.read() - served_io_at_);
  }

  [[gnu::always_inline]] Fiber* pick() noexcept {
    take_inbox();
    return list.pop();
  }

  void end_timed_life(const Fiber& fiber) noexcept {
    if (!fiber.record.is_brief()) remote.runs_to_skip.set(0);
    const bool moved = fiber.life.has_moved() || meter.came_from() != id;
    if (!policy_.kinds || !fiber.life.is_young() || !kinds.wants_sample(fiber.kind, moved, now()))
      return;
    const Duration length = clock.read() - clock.span_began();
    kinds.teach(fiber.kind, meter.ending_of(fiber, length, now()), now());
  }

  // `fiber` is null if it has ended.
  [[gnu::always_inline]] void end_run(Fiber* fiber) noexcept {
    if ((fiber != nullptr && !fiber->record.is_brief()) || !clock.skip_run()) tick(fiber, true);
    if (fiber != nullptr) fiber->stopped_at = now();
  }

  // Ends a timed span. `ended` is the fiber whose run closed it, unless that has exited.
  [[gnu::noinline]] void tick(Fiber* ended, bool run_ended) noexcept {
    const Span span = clock.end_span(run_ended);
    put_off_watchdog(now() - remote.attended_at.get());
    const Duration waited = meter.end_span(ended, span, now());
    if (ended != nullptr && ended->group && policy_.groups != Policy::Groups::off) {
      ended->group->charge(view(), seat.llc, span.length, waited, now());
    }
    if (host.is_tracing() || version_ != shared.settings_version()) [[unlikely]] {
      trace_span(span.runs == 1 ? ended : nullptr, span.length);
    }
    list.review();
    if (serve(remote.mean_run.get())) clock.restart();
  }

  // What a busy worker does by the clock. Returns whether that took time.
  bool serve(Duration pace) noexcept {
    const std::size_t ahead = has(policy_, policy::Rule::poll_backoff) ? list.ahead_of_mark() : 0;
    const bool took_time = collect(policy::effort_while_busy(ahead), pace);
    if (now() < balancer.next_round()) return took_time;
    clock.review();
    list.shrink();
    balancer.run(*this);
    return true;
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
    const WorkerId before = fiber != nullptr ? meter.came_from() : id;
    host.trace({TraceEvent::Kind::run, unknown_fiber, began, ended, before}, fiber);
  }

  [[nodiscard]] bool holds_queue_back() const noexcept {
    return policy_.reservation == Policy::Reservation::strict && reserver.current().holds(now());
  }

  Fiber* running_ = nullptr;
  State state_ = State::switching;
  Policy policy_;
  unsigned version_ = 0;
  const Fiber* draining_ = nullptr;
  Instant drains_until_;
  Instant served_io_at_;
};

}  // namespace hearth::detail::core
