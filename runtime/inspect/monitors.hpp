// Threads that watch a runtime from outside, and so work while its workers are stuck. Each calls
// `settle_thread` first, and ends with its object.
#pragma once

#include <functional>
#include <hearth/event.hpp>
#include <hearth/fiber_info.hpp>
#include <hearth/signals.hpp>
#include <string>
#include <thread>
#include <vector>

#include "sched/scheduler.hpp"

namespace hearth::detail {

class StallDetector {
 public:
  using Report = std::function<void(const FiberInfo&)>;

  // With no `report`, stalls are printed.
  StallDetector(Scheduler& scheduler, Duration limit, Report report,
                std::function<void()> settle_thread);
  StallDetector(const StallDetector&) = delete;
  StallDetector& operator=(const StallDetector&) = delete;
  ~StallDetector() {
    stopping_.set();
    thread_.join();
  }

 private:
  void check(WorkerId worker);

  Scheduler& scheduler_;
  Duration limit_;
  Report report_;
  std::vector<Instant> reported_;  // for each worker, when its last reported stall began
  Event stopping_;
  std::thread thread_;
};

// Prints a text at each signal.
class SignalResponder {
 public:
  // Throws std::invalid_argument if the signal cannot be had.
  SignalResponder(int signal, std::function<std::string()> text,
                  std::function<void()> settle_thread);
  SignalResponder(const SignalResponder&) = delete;
  SignalResponder& operator=(const SignalResponder&) = delete;
  ~SignalResponder() {
    signals_.close();
    thread_.join();
  }

 private:
  Signals signals_;
  std::thread thread_;
};

}  // namespace hearth::detail
