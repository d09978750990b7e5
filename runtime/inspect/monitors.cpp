#include "inspect/monitors.hpp"

#include <algorithm>
#include <cstdio>
#include <stdexcept>

#include "inspect/sample.hpp"
#include "os/thread.hpp"

namespace hearth::detail {
namespace {

void print(const std::string& text) noexcept {
  static_cast<void>(std::fwrite(text.data(), 1, text.size(), stderr));
}

void print_stall(const FiberInfo& fiber) {
  print("hearth: a worker is stalled by " + fiber.to_string());
}

Signals catch_signal(int number) {
  Result<Signals> signals = Signals::catching({number});
  if (signals) return std::move(*signals);
  throw std::invalid_argument{
      "hearth: Options::dump_signal is " + std::to_string(number) + " (" +
      signals.error().message() +
      "); choose a signal that can be caught and that nothing else in hearth has"};
}

}  // namespace

Reporter::Reporter(const Scheduler& scheduler, std::function<void()> report)
    : report_{std::move(report)},
      thread_{
          os::start_thread("hearth-report", scheduler.config().unpin_thread, [this] { run(); })} {}

Reporter::~Reporter() {
  is_stopping_ = true;
  doorbell_.ring();
  thread_.join();
}

void Reporter::start() noexcept {
  is_busy_ = true;
  doorbell_.ring();
}

// A report that cannot be made must not end the process that it is about.
void Reporter::run() noexcept {
  while (!is_stopping_ || is_busy_) {
    doorbell_.wait_unless([this] { return is_busy_ || is_stopping_; });
    if (!is_busy_) continue;
    try {
      report_();
    } catch (const std::bad_alloc&) {
      static_cast<void>(std::fputs("hearth: there is no memory for a report\n", stderr));
    }
    is_busy_ = false;
  }
}

StallDetector::StallDetector(Scheduler& scheduler, Duration limit, Report report)
    : scheduler_{scheduler},
      limit_{limit},
      report_{report ? std::move(report) : print_stall},
      reported_(scheduler.topology().seats()),
      reporter_{scheduler,
                [this] {
                  for (const WorkerId id : scheduler_.shared.built_seats()) examine(id);
                }},
      chore_{scheduler.helper(), {[this] { return look(); }, limit / 4}} {}

bool StallDetector::look() noexcept {
  const auto seats = scheduler_.shared.built_seats();
  // A worker that skips the clock between brief runs would look stuck once they grew long.
  for (const WorkerId id : seats) scheduler_.remote(id).demand_clock_read();
  if (!reporter_.is_busy() &&
      std::ranges::any_of(seats, [this](WorkerId id) { return has_new_stall(id); })) {
    reporter_.start();
  }
  return true;
}

bool StallDetector::has_new_stall(WorkerId worker) const noexcept {
  const Remote& remote = scheduler_.remote(worker);
  return remote.is_stuck(scheduler_.config().clock.read(), limit_) &&
         remote.attended_at.get() != reported_[index(worker)];
}

void StallDetector::examine(WorkerId worker) {
  const Remote& remote = scheduler_.remote(worker);
  const Instant since = remote.attended_at.get();
  if (!has_new_stall(worker)) return;

  const std::unique_ptr<Sample> sample = [&] {
    const auto inspection = begin_inspection();
    return take_sample(scheduler_, worker);
  }();
  FiberInfo culprit;
  if (sample->fiber != 0) {
    culprit = sample->info();
  } else if (!sample->answered && remote.attended_at.get() == since) {
    culprit.state = FiberInfo::State::running;
    culprit.worker = index(remote.number.get());
    culprit.duration = scheduler_.config().clock.read() - since;
  }
  if (culprit.duration < limit_) return;  // it was sampled after the stall
  reported_[index(worker)] = since;
  report_(culprit);
}

SignalResponder::SignalResponder(Scheduler& scheduler, int signal,
                                 std::function<std::string()> text)
    : signals_{catch_signal(signal)},
      reporter_{scheduler, [text = std::move(text)] { print(text()); }},
      chore_{scheduler.helper(),
             {[this] { return respond(); }, tuning::long_holdup, nullptr, input_of(signals_)}} {}

// A signal that comes during a report is answered after it.
bool SignalResponder::respond() noexcept {
  if (reporter_.is_busy()) return true;
  reporter_.start();
  return false;
}

}  // namespace hearth::detail
