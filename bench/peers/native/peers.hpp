// A peer of `compare` is started as `PROGRAM NAME WORKLOAD`. It gets a Shape on its standard input,
// which is a socket, and answers there with Figures. Both are sent as they lie in memory, so it
// must be of the same build as hearth-bench.
#pragma once

#include <unistd.h>

#include <cstdlib>
#include <iostream>
#include <thread>

#include "common/names.hpp"
#include "common/workloads.hpp"
#include "live/stage.hpp"
#include "os/thread.hpp"
#include "serve/cpus.hpp"

namespace bench {

// Each of these runs a stage's job, sends the figures, and ends the process.
[[noreturn]] void run_on_threads(Stage& stage);
[[noreturn]] void run_on_boost_fiber(Stage& stage, bool stealing);

// This is a server for `hearth-bench serve` instead.
[[noreturn]] void serve_on_asio();

// Says why a peer failed, and gives its exit status.
inline int status_after(const std::exception& error) {
  std::cerr << error.what() << '\n';
  return dynamic_cast<const Unsupported*>(&error) != nullptr ? cannot_run : 1;
}

// Gives the workload to one of those. It returns only if that fails.
inline int run_as_peer(std::string_view workload, const std::function<void(Stage&)>& run) try {
  const std::optional<Shape> shape = receive<Shape>(STDIN_FILENO);
  if (!shape) throw std::runtime_error{"expected a job from hearth-bench of the same build"};
  const Job job = find_named(workloads(), "workload", workload).job(*shape);
  hearth::detail::os::make_timeouts_precise();
  Stage stage{job};
  run(stage);
  return 1;
} catch (const std::exception& error) {
  return status_after(error);
}

// Calls `start`, which sets the actors going, and measures them.
template <class Start>
[[noreturn]] void measure(Stage& stage, Start start) {
  const Window& window = stage.tally.window = stage.job.shape.timing.from(Clock::now());
  start();
  std::this_thread::sleep_until(window.begin);
  const CpuMeter meter;
  std::this_thread::sleep_until(window.end);
  const double cpus = meter.cpus();
  std::this_thread::sleep_for(std::chrono::milliseconds{1});  // for the last counts to land
  transmit(STDIN_FILENO, stage.tally.figures(cpus, {}));
  std::_Exit(0);
}

}  // namespace bench
