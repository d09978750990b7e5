// Turns a worker's timed runs into what the policy reads: fibers' records, and the worker's load.
#pragma once

#include "core/run_clock.hpp"

namespace hearth::detail::core {

template <Host H>
class Meter {
 public:
  Meter(const Topology& topology, WorkerId id, Remote<H>& remote, const Policy& policy) noexcept
      : topology_{topology}, remote_{remote}, policy_{policy}, id_{id} {}

  // Where the running fiber ran before.
  [[nodiscard]] WorkerId came_from() const noexcept { return came_from_; }

  // When it first woke another in this run, or `never`.
  [[nodiscard]] Instant first_wake() const noexcept { return first_wake_; }
  void set_first_wake(Instant time) noexcept { first_wake_ = time; }

  // `now` is `never` if the run begins at no known time.
  [[gnu::always_inline]] void begin_run(Entity& fiber, Instant now) noexcept {
    const bool was_woken = std::exchange(fiber.was_woken, false);
    if (now != never) {
      remote_.run_should_end.set(now + fiber.record.run());
      if (was_woken) remote_.counters.add_delay(now - fiber.due);
      is_cold_start_ = was_woken && !fiber.goes_first &&
                       policy::is_cold_start(policy_, fiber.record, now - fiber.due);
      if (is_cold_start_) cold_starts_.begin(fiber.allowance, fiber.due, now);
    }
    first_wake_ = never;
    foreign_time_ = {};
    came_from_ = std::exchange(fiber.record.last, id_);
    if (was_woken && came_from_ != id_) count_move(fiber);
  }

  // `ended` is the fiber whose run closed the span, if any. Returns how long fibers waited for it.
  Duration end_span(Entity* ended, Span span, Instant now) noexcept {
    Duration waited{};
    if (ended != nullptr && span.runs == 1) {
      const policy::Run run = run_of(*ended, span.length, now);
      waited = run.waited;
      note(run, now, *ended);
      settle_allowance(*ended, run.length);
    } else {
      waited = span.length * static_cast<Duration::rep>(remote_.queued());
    }
    remote_.attended_at.set(now);
    remote_.run_should_end.set(now);
    remote_.mean_run.set(mean_run_ = policy::blend_length(mean_run_, span.length / span.runs));
    note_length(span.length);
    load_.add(span.length + waited);
    if (load_.due(now)) {
      remote_.load.set(load_.fold(remote_.load.get(), now));
      remote_.load_measured_at.set(now);
    }
    return waited;
  }

  // For a fiber that is ending, whose last run has lasted that long.
  void note_last_run(Entity& fiber, Duration length, Instant now) const noexcept {
    note(run_of(fiber, length, now), now, fiber);
  }

  // Part of this run went on a home's data, or on waking another worker.
  void add_foreign_time(Duration length) noexcept { foreign_time_ += length; }

  // Work that was no fiber's run.
  void add_overhead(Duration length) noexcept { load_.add(length); }

 private:
  [[nodiscard]] policy::Run run_of(const Entity& fiber, Duration length,
                                   Instant now) const noexcept {
    return {
        .length = length,
        .waited = std::max(now - length - fiber.due, Duration::zero()),
        .absent = std::max(fiber.due - fiber.stopped_at, Duration::zero()),
        .moved = topology_.distance(came_from_, id_),
        .foreign_time =
            std::min(foreign_time_, length),  // they may overlap, or have begun in an earlier run
    };
  }

  void note(const policy::Run& run, Instant now, Entity& fiber) const noexcept {
    fiber.record.note_run(run);
    fiber.life.add(run);
    if (first_wake_ != never) fiber.record.note_run_after_wake(now - first_wake_);
  }

  void settle_allowance(Entity& fiber, Duration run) noexcept {
    fiber.goes_first = false;
    if (is_cold_start_) {
      cold_starts_.end(run, fiber.allowance);
    } else if (fiber.allowance.is_left()) {
      cold_starts_.spend(run, fiber.allowance);
    }
  }

  // Follows a high percentile, by large steps up and small ones down. Under the floor it is of no
  // interest, so a worker whose runs are short writes nothing.
  void note_length(Duration length) noexcept {
    constexpr Duration floor = tuning::time_slice;
    if (length > std::max(long_run_, floor)) {
      long_run_ = std::max(long_run_, floor) * (tuning::memory + 1) / tuning::memory;
    } else if (long_run_ > floor) {
      long_run_ -= long_run_ / (tuning::memory * tuning::long_memory);
    } else {
      return;
    }
    remote_.long_run.set(long_run_);
  }

  [[gnu::noinline]] void count_move(Entity& fiber) noexcept {
    ++fiber.moves;
    remote_.counters.add(count_of(topology_.distance(came_from_, id_)));
    if (index(came_from_) >= remote_.arrivals.size()) return;
    Hint<std::uint32_t>& arrivals = remote_.arrivals[index(came_from_)];
    arrivals.set(arrivals.get() + 1);
  }

  const Topology& topology_;
  Remote<H>& remote_;
  const Policy& policy_;
  WorkerId id_;
  WorkerId came_from_ = no_worker;
  Instant first_wake_ = never;
  Duration foreign_time_{};
  policy::Span mean_run_{};
  Duration long_run_{};
  policy::ColdStarts cold_starts_;
  bool is_cold_start_ = false;  // the run that began last, if that was at a known time
  policy::LoadMeter load_;
};

}  // namespace hearth::detail::core
