// What the closed-loop loads share: the measured window, the server's CPU time in it, and the
// report.
#pragma once

#include <fmt/format.h>

#include <ctime>
#include <system_error>
#include <thread>

#include "common/tally.hpp"

namespace bench {

// Begins after half of its length, which the server has to warm up.
inline Window window_of(std::chrono::milliseconds length) {
  const Instant begin = Clock::now() + length / 2;
  return {begin, begin + length};
}

// Sleeps through the window, and returns the CPU time that the process used for each second of it.
inline double cpus_used(std::size_t pid, const Window& window) {
  clockid_t clock{};
  if (const int error = ::clock_getcpuclockid(static_cast<pid_t>(pid), &clock); error != 0) {
    throw std::system_error{error, std::generic_category(), "--pid"};
  }
  const auto used_at = [clock](Instant time) {
    std::this_thread::sleep_until(time);
    timespec used{};
    ::clock_gettime(clock, &used);
    return static_cast<double>(used.tv_sec) + (static_cast<double>(used.tv_nsec) / 1e9);
  };
  const double before = used_at(window.begin);
  return (used_at(window.end) - before) / seconds(window.end - window.begin);
}

inline void print_json(const Figures& figures) {
  fmt::print(
      "{{\"throughput\": {}, \"p50_ns\": {}, \"p99_ns\": {}, \"longest_pause_ns\": {}, "
      "\"cpu_per_request_ns\": {}}}\n",
      figures.throughput, figures.p50.count(), figures.p99.count(), figures.longest_pause.count(),
      figures.cpu_per_request.count());
}

}  // namespace bench
