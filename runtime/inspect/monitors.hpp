// Chores that watch a runtime from outside, and so work while its workers are stuck.
#pragma once

#include <atomic>
#include <functional>
#include <hearth/fiber_info.hpp>
#include <hearth/signals.hpp>
#include <string>
#include <thread>
#include <vector>

#include "os/doorbell.hpp"
#include "sched/scheduler.hpp"

namespace hearth::detail {

// A report may wait for a stuck worker, the program's code or a full pipe, and the helper thread
// must not. So it has a thread, which is started beforehand: the stall may be inside the loader, or
// the process may have run out of threads.
class Reporter {
 public:
  // Throws std::system_error.
  Reporter(const Scheduler& scheduler, std::function<void()> report);
  Reporter(const Reporter&) = delete;
  Reporter& operator=(const Reporter&) = delete;
  ~Reporter();

  [[nodiscard]] bool is_busy() const noexcept { return is_busy_; }

  // Not while it is busy.
  void start() noexcept;

 private:
  void run() noexcept;

  std::function<void()> report_;
  std::atomic<bool> is_busy_{false};
  std::atomic<bool> is_stopping_{false};
  os::Doorbell doorbell_;
  std::thread thread_;
};

class StallDetector {
 public:
  using Report = std::function<void(const FiberInfo&)>;

  // With no `report`, stalls are printed.
  StallDetector(Scheduler& scheduler, Duration limit, Report report);

 private:
  bool look() noexcept;
  [[nodiscard]] bool has_new_stall(WorkerId worker) const noexcept;
  void examine(WorkerId worker);

  Scheduler& scheduler_;
  Duration limit_;
  Report report_;
  std::vector<Instant> reported_;  // for each worker, when its last reported stall began
  Reporter reporter_;
  os::Helper::Assignment chore_;
};

// Prints a text at each signal.
class SignalResponder {
 public:
  // Throws std::invalid_argument if the signal cannot be had.
  SignalResponder(Scheduler& scheduler, int signal, std::function<std::string()> text);

 private:
  bool respond() noexcept;

  Signals signals_;
  Reporter reporter_;
  os::Helper::Assignment chore_;
};

}  // namespace hearth::detail
