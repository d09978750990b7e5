// Each of these runs a stage's job, prints the figures, and ends the process.
#pragma once

#include <cstdlib>
#include <functional>
#include <iostream>
#include <thread>

#include "live/stage.hpp"
#include "os/thread.hpp"
#include "serve/cpus.hpp"

namespace bench {

[[noreturn]] void run_on_threads(Stage& stage);
[[noreturn]] void run_on_boost_fiber(Stage& stage, bool stealing);

// These are servers for `hearth-bench serve` instead.
[[noreturn]] void serve_on_asio();
[[noreturn]] void serve_on_bare_uring();

// Says why a peer failed, and gives its exit status.
inline int status_after(const std::exception& error) {
  std::cerr << error.what() << '\n';
  return dynamic_cast<const Unsupported*>(&error) != nullptr ? cannot_run : 1;
}

// Gives the job on standard input to one of those. It returns only if that fails.
inline int run_as_peer(const std::function<void(Stage&)>& run) try {
  const Job job = read_job(std::cin);
  hearth::detail::os::make_timeouts_precise();
  Stage stage{job};
  run(stage);
  return 1;
} catch (const std::exception& error) {
  return status_after(error);
}

[[noreturn]] inline void finish(const Figures& figures) {
  write_figures(std::cout, figures);
  std::cout.flush();
  std::_Exit(0);
}

// Calls `start`, which sets the actors going, and measures them.
template <class Start>
[[noreturn]] void measure(Stage& stage, Start start) {
  Window& window = stage.tally.window;
  window.begin = Clock::now() + stage.job.timing.warm_up;
  window.end = window.begin + stage.job.timing.measured;
  start();
  const auto sample = [](Instant time) {
    std::this_thread::sleep_until(time);
    return std::pair{process_cpu_time(), Clock::now()};
  };
  const auto first = sample(window.begin);
  const auto last = sample(window.end);
  std::this_thread::sleep_for(std::chrono::milliseconds{1});  // for the last counts to land
  finish(stage.tally.figures(
      seconds(last.first - first.first) / seconds(last.second - first.second), {}));
}

}  // namespace bench
