// The metrics of a pool for blocking calls.
#pragma once

#include <hearth/stats.hpp>
#include <string_view>

#include "observe/metrics.hpp"

namespace hearth::detail {

inline constexpr std::string_view default_pool_name = "default";

inline void report_pool(Samples& out, std::string_view name, const BlockingStats& stats) {
  using enum Metric::Type;
  const auto add = [&](const Metric& metric, auto value) {
    out.add(metric, {{"pool", name}}, value);
  };
  add({"blocking_thread_limit", gauge, "Calls that may run at once."}, stats.thread_limit);
  add({"blocking_threads", gauge, "Threads, busy or idle."}, stats.threads);
  add({"blocking_running", gauge, "Calls that are running."}, stats.running);
  add({"blocking_queued", gauge, "Calls that are waiting their turn."}, stats.queued);
  add({"blocking_completed_total", counter, "Calls that ran."}, stats.completed);
  add({"blocking_refused_total", counter, "Calls that found the queue full, or no thread."},
      stats.refused);
  add({"blocking_withdrawn_total", counter, "Queued calls that timed out or were cancelled."},
      stats.withdrawn);
  add({"blocking_queued_seconds_total", counter, "Time that calls spent in the queue."},
      stats.time_queued.count());
}

}  // namespace hearth::detail
