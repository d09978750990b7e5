#include "policy/admission.hpp"

#include <atomic>
#include <hearth/admission.hpp>
#include <mutex>

#include "observe/metrics.hpp"
#include "sched/wait.hpp"

namespace hearth {

using detail::policy::Verdict;

struct Admission::State {
  explicit State(std::string own_name) : name{std::move(own_name)} {}

  // Under the lock. These are read without it, since in a forked child it may be held for ever.
  template <class Number>
  static void add(std::atomic<Number>& total, Number more) noexcept {
    total.store(total.load(std::memory_order_relaxed) + more, std::memory_order_release);
  }

  Verdict enter(const detail::policy::Arrival& arrival, detail::AdmissionPass& pass) noexcept {
    const std::lock_guard guard{lock};
    const Verdict verdict = gate.enter(arrival, pass);
    add(verdicts[static_cast<std::size_t>(verdict)], std::uint64_t{1});
    const double queued = detail::policy::Seconds{arrival.queued}.count();
    add(time_queued, queued);
    wait.store(queued, std::memory_order_relaxed);
    entered_at.store(arrival.now, std::memory_order_relaxed);
    sheds_until.store(gate.sheds_until(), std::memory_order_relaxed);
    return verdict;
  }

  void leave(const detail::AdmissionPass& pass) noexcept {
    const detail::Instant now = detail::current_time();
    const std::lock_guard guard{lock};
    gate.leave(pass, now);
    add(left, std::uint64_t{1});
  }

  [[nodiscard]] AdmissionStats stats() const noexcept {
    const auto count = [this](Verdict kind) -> std::uint64_t {
      return verdicts[static_cast<std::size_t>(kind)];
    };
    const detail::Instant now = detail::current_time();
    const bool is_recent =
        std::chrono::abs(now - entered_at.load()) < detail::tuning::admission::linger;
    const std::uint64_t ended = left;  // first, so that it is no more than were admitted
    AdmissionStats all{.is_overloaded = is_recent && now < sheds_until.load(),
                       .queueing_delay = detail::policy::Seconds{is_recent ? wait.load() : 0},
                       .time_queued = detail::policy::Seconds{time_queued.load()},
                       .admitted = count(Verdict::admitted),
                       .workers_busy = count(Verdict::workers_busy),
                       .too_many = count(Verdict::too_many),
                       .too_late = count(Verdict::too_late)};
    all.in_flight = all.admitted - ended;
    all.refused = all.workers_busy + all.too_many + all.too_late;
    return all;
  }

  void report(detail::Samples& out) const {
    using enum detail::Metric::Type;
    const AdmissionStats all = stats();
    const auto put = [&](const detail::Metric& metric, auto value) {
      out.add(metric, {{"service", name}}, value);
    };
    put({"admission_overloaded", gauge, "1 while load is being shed."}, all.is_overloaded);
    put({"admission_queueing_delay_seconds", gauge, "The latest request's wait for a worker."},
        all.queueing_delay.count());
    put({"admission_queued_seconds_total", counter, "Waits for a worker, admitted or not."},
        all.time_queued.count());
    put({"admission_in_flight", gauge, "Requests that hold a ticket."}, all.in_flight);
    put({"admission_admitted_total", counter, "Requests admitted."}, all.admitted);
    constexpr detail::Metric refused{"admission_refused_total", counter, "Requests refused."};
    out.add(refused, {{"service", name}, {"cause", "workers_busy"}}, all.workers_busy);
    out.add(refused, {{"service", name}, {"cause", "too_many"}}, all.too_many);
    out.add(refused, {{"service", name}, {"cause", "too_late"}}, all.too_late);
  }

  std::string name;
  detail::SpinLock lock;
  detail::policy::Gate gate;
  std::array<std::atomic<std::uint64_t>, 4> verdicts{};
  std::atomic<std::uint64_t> left{0};
  std::atomic<double> time_queued{0};
  std::atomic<double> wait{0};
  std::atomic<detail::Instant> entered_at{};
  std::atomic<detail::Instant> sheds_until{};
  // NOLINTNEXTLINE(bugprone-capturing-this-in-member-variable): a source cannot be moved
  detail::MetricSource metrics{[this](detail::Samples& out) { report(out); }};
};

Admission::Ticket::~Ticket() {
  if (state_ != nullptr) state_->leave(pass_);
}

Admission::Admission() : Admission{AdmissionOptions{}} {}

Admission::Admission(AdmissionOptions options) {
  detail::check_label("AdmissionOptions::name", options.name);
  state_ = std::make_unique<State>(std::move(options.name));
}

Admission::~Admission() = default;

Result<Admission::Ticket> Admission::enter() noexcept {
  const detail::Worker* worker = detail::fiber_worker();
  return enter(worker != nullptr ? worker->running()->priority : Priority::normal);
}

Result<Admission::Ticket> Admission::enter(Priority priority) noexcept {
  detail::policy::Arrival arrival{.now = detail::current_time(),
                                  .deadline = detail::current_context().deadline,
                                  .priority = priority};
  if (detail::Worker* worker = detail::fiber_worker()) {
    const detail::Fiber& self = *worker->running();
    arrival.queue_length = worker->core.remote.queue(self.priority).size();
    arrival.queued = worker->core.list.wait_of_those_like(self, arrival.now);
  }
  detail::AdmissionPass pass;
  if (state_->enter(arrival, pass) == Verdict::admitted) return Ticket{*state_, pass};
  detail::give_way();  // or a loop of refusals would keep the queue from draining
  return std::errc::resource_unavailable_try_again;
}

AdmissionStats Admission::stats() const noexcept { return state_->stats(); }

}  // namespace hearth
