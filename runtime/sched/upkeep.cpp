// What a worker does when it reads the clock.
#include <algorithm>

#include "os/mapping.hpp"
#include "sched/thief.hpp"
#include "sched/worker.hpp"

namespace hearth::detail {

void Worker::adopt_policy() noexcept {
  policy_version_ = scheduler_.policy_version();
  policy_ = scheduler_.policy();
  trace_ = scheduler_.trace();
  clock_.time_next_run();
}

// Ends a timed span. `ended` is the fiber whose run closed it, unless that has exited.
void Worker::tick(Fiber* ended, bool run_ended) noexcept {
  const RunClock::Span span = clock_.end_span(run_ended);
  const Instant now = clock_.now();
  account(ended, span);
  if (trace_ || !has_current_policy()) [[unlikely]] {
    trace_span(ended, span);
  }
  station_.attended_at.set(now);
  station_.run_should_end.set(now);
  if (now - queue_served_at_ > tuning::handoff_budget) {
    handoffs_overdue_ = station_.queued() != 0;
    queue_served_at_ = now;
  }
  bool took_time = collect(Poller::Effort::thrifty);
  if (now >= balance_at_) {
    balance();
    took_time = true;
  }
  if (took_time) clock_.restart();
}

void Worker::account(Fiber* ended, RunClock::Span span) noexcept {
  const Instant now = clock_.now();
  Duration waited = span.length * static_cast<Duration::rep>(station_.queued());
  if (ended != nullptr && span.runs == 1) {
    const Instant began = now - span.length;
    waited = std::max(began - ended->due, Duration::zero());
    ended->record.note_run({
        .length = span.length,
        .waited = waited,
        .absent = std::max(ended->due - ended->stopped_at, Duration::zero()),
        .moved = scheduler_.topology().distance(came_from_, id_),
        .refill = policy::refill_time(seat_.thread),
    });
    if (has_woken_) ended->record.note_run_after_wake(now - first_wake_);
  }
  if (ended != nullptr && ended->group && policy_.groups != Policy::Groups::off) {
    ended->group->charge(view(), seat_.llc, span.length, waited, now);
  }

  station_.mean_run.set(policy::blend_run(station_.mean_run.get(), span.length / span.runs));

  load_meter_.add(span.length + waited);
  if (load_meter_.due(now)) {
    station_.load.set(load_meter_.fold(station_.load.get(), now));
    station_.load_measured_at.set(now);
  }
}

// A trace that began during this span is adopted first, so that a long run is not left out.
void Worker::trace_span(const Fiber* ended, RunClock::Span span) noexcept {
  const bool was_tracing = trace_ != nullptr;
  if (!has_current_policy()) adopt_policy();
  if (!trace_) return;
  const Instant began = clock_.now() - span.length;
  if (ended != nullptr && span.runs == 1) {
    trace_run(*ended, began);
  } else if (!was_tracing) {
    trace_->add(id_, {TraceEvent::Kind::run, unknown_fiber, began, clock_.now(), id_});
  }
  clock_.time_next_run();
}

void Worker::trace_run(const Fiber& fiber, Instant began) noexcept {
  TraceEvent event{TraceEvent::Kind::run, fiber.id, began, clock_.now(), came_from_};
  if (fiber.belongings) event.set_name(fiber.belongings->name());
  trace_->add(id_, event);
}

void Worker::trace_last_run() noexcept {
  if (running_ == nullptr) return;
  clock_.read();
  trace_run(*running_, clock_.span_began());
}

void Worker::count_move(Fiber& fiber) noexcept {
  ++fiber.moves;
  count(count_of(scheduler_.topology().distance(came_from_, id_)));
  if (index(came_from_) >= station_.arrivals.size()) return;
  Hint<std::uint32_t>& arrivals = station_.arrivals[index(came_from_)];
  arrivals.set(arrivals.get() + 1);
}

bool Worker::collect(Poller::Effort effort) noexcept {
  if (!has_current_policy()) [[unlikely]] {
    adopt_policy();
  }
  if (!station_.inbox.empty()) drain_inbox();
  const bool timers_due = station_.timers.next_due() <= clock_.now();
  if (timers_due) fire_timers(station_);
  if (!station_.poller->is_in_use()) return timers_due;
  station_.polled_at.set(clock_.now());
  return poll_io(station_, effort) || timers_due;
}

void Worker::fire_timers(Station& station) noexcept {
  station.timers.fire(clock_.now(),
                      [this](Fiber& fiber, Instant due) { place(fiber, due, std::nullopt); });
}

bool Worker::poll_io(Station& station, Poller::Effort effort) noexcept {
  collecting_ = true;
  const Instant now = clock_.now();
  const bool took_time = station.poller->poll(effort, now, now + station_.mean_run.get());
  collecting_ = false;
  return took_time;
}

// The fibers of a burst were on the heap, where the depot and the allocator would keep their
// memory.
void Worker::trim_memory() noexcept {
  if (!stack_pool().trim(clock_.now())) return;
  scheduler_.block_depot().clear();
  os::release_free_heap();
}

// The slow period of a worker that may never be idle.
void Worker::balance() noexcept {
  balance_at_ = clock_.now() + tuning::balance_period;
  balance_is_due_ = true;
  if (clock_.now() >= stack_pool().trim_due()) trim_memory();
  if (policy_.balance && policy_.placement != Policy::Placement::fixed) {
    const WorkerId partner = policy::balance_partner(scheduler_.topology(), id_, balance_round_++);
    if (partner != no_worker) Thief{*this}.even_out(partner);
  }
}

// Reads the clock about once in `untimed_span`, however often the fiber calls give_way().
void Worker::consider_giving_way() noexcept {
  constexpr unsigned longest_stride = 64;
  const Instant now = clock_.read();
  const Instant began = clock_.span_began();
  const bool calls_are_dense = now - std::max(checked_at_, began) < tuning::untimed_span;
  checked_at_ = now;
  station_.attended_at.set(now);
  check_stride_ = calls_are_dense ? std::min(2 * check_stride_, longest_stride) : 1;
  calls_until_check_.set(check_stride_);
  if (now - began < tuning::untimed_span && policy_.min_run != Policy::MinRun::off &&
      !mixed_priorities_ && running_->priority != Priority::background) {
    return;
  }

  refuse_if_forked();
  collect(Poller::Effort::thrifty);
  policy::Waiting waiting = station_.queued_by_priority();
  if (!station_.next.empty()) ++waiting[policy::rank(next_priority_)];
  if (policy::should_give_way(policy_, running_->priority, now - began, waiting)) {
    count(Count::gave_way);
    yield();
  }
}

// --- The reservation ---

void Worker::reserve_for(const Fiber& fiber) noexcept {
  expected_return_ = fiber.record.expected_sleep();
  if (book_.reserve(policy_, fiber.key(), fiber.record, clock_.now())) {
    count(Count::reservations_made);
    if (trace_) {
      trace_->add(id_,
                  {TraceEvent::Kind::reservation, fiber.id, clock_.now(), reservation().until});
    }
    scheduler_.idle_set().set_expectant(seat_, reservation().is_valuable());
    publish_reservation(policy::Outcome::none);
  }
}

void Worker::admit(const Fiber& fiber) noexcept {
  publish_reservation(book_.admit(fiber.key(), fiber.due, clock_.now()));
}

void Worker::lapse_reservation() noexcept {
  if (book_.is_open() && !reservation().holds(clock_.now())) {
    publish_reservation(book_.lapse(clock_.now()));
  }
}

void Worker::publish_reservation(policy::Outcome outcome) noexcept {
  station_.reserved_until.set(reservation().until);
  station_.reserved_for.set(reservation().owner);
  station_.reserved_stake.set(reservation().stake);
  scheduler_.idle_set().set_reserved(seat_, book_.is_open());
  if (outcome == policy::Outcome::none) return;
  count(count_of(outcome));
  if (trace_) {
    trace_->add(
        id_,
        {.kind = TraceEvent::Kind::outcome, .fiber = 0, .begin = clock_.now(), .outcome = outcome});
  }
}

}  // namespace hearth::detail
