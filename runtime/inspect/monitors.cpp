#include "inspect/monitors.hpp"

#include <cstdio>
#include <stdexcept>

#include "inspect/sample.hpp"
#include "os/thread.hpp"

namespace hearth::detail {
namespace {

void print(const std::string& text) noexcept {
  static_cast<void>(std::fwrite(text.data(), 1, text.size(), stderr));
}

// A report that cannot be made must not end the process that it is about.
template <class Look>
void if_memory_allows(Look look) noexcept {
  try {
    look();
  } catch (const std::bad_alloc&) {
    static_cast<void>(std::fputs("hearth: there is no memory for a report\n", stderr));
  }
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

StallDetector::StallDetector(Scheduler& scheduler, Duration limit, Report report,
                             std::function<void()> settle_thread)
    : scheduler_{scheduler},
      limit_{limit},
      report_{std::move(report)},
      reported_(scheduler.topology().seats()) {
  if (!report_) {
    report_ = [](const FiberInfo& fiber) {
      print("hearth: a worker is stalled by " + fiber.to_string());
    };
  }
  thread_ = std::thread{[this, settle = std::move(settle_thread)] {
    settle();
    os::name_this_thread("hearth-stalls");
    while (!stopping_.wait_for(limit_ / 4)) {
      for (const WorkerId id : scheduler_.shared.built_seats())
        if_memory_allows([&] { check(id); });
    }
  }};
}

void StallDetector::check(WorkerId worker) {
  Remote& remote = scheduler_.remote(worker);
  if (!remote.is_busy()) return;
  // A worker that skips the clock between brief runs would look stuck once they grew long.
  remote.demand_clock_read();
  const Instant since = remote.attended_at.get();
  const auto held_for = [&] { return scheduler_.config().clock.read() - since; };
  if (since == reported_[index(worker)] || held_for() < limit_) return;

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
    culprit.duration = held_for();
  }
  if (culprit.duration < limit_) return;  // it was sampled after the stall
  reported_[index(worker)] = since;
  report_(culprit);
}

SignalResponder::SignalResponder(int signal, std::function<std::string()> text,
                                 std::function<void()> settle_thread)
    : signals_{catch_signal(signal)},
      thread_{[this, make = std::move(text), settle = std::move(settle_thread)] {
        settle();
        os::name_this_thread("hearth-dumps");
        while (signals_.wait()) if_memory_allows([&] { print(make()); });
      }} {}

}  // namespace hearth::detail
