// The live host of core/: real time, real atomics, and the trace.
#pragma once

#include "core/host.hpp"
#include "fiber/fiber.hpp"
#include "os/helper.hpp"
#include "sched/poller.hpp"

namespace hearth::detail {

// The steady clock, or one that a test sets by hand.
class Clock {
 public:
  explicit Clock(const std::atomic<Instant>* manual = nullptr) noexcept : manual_{manual} {}

  [[nodiscard]] Instant read() const noexcept {
    return manual_ == nullptr ? os::now() : manual_->load();
  }

  [[nodiscard]] Duration cpu_time() const noexcept {
    return manual_ == nullptr ? os::thread_cpu_time() : read().time_since_epoch();
  }

 private:
  const std::atomic<Instant>* manual_;
};

class LiveHost {
 public:
  using Fiber = detail::Fiber;
  using Memory = RealMemory;
  using Poller = detail::Poller;
  using Doorbell = os::Bell;

#ifdef NDEBUG
  static constexpr bool checks_invariants = false;
#else
  static constexpr bool checks_invariants = true;
#endif

  // `no_worker` stands for any other thread.
  LiveHost(Scheduler& scheduler, WorkerId id) noexcept;

  static void spin(Instant /*until*/) noexcept { os::relax(); }
  [[nodiscard]] Scheduler& scheduler() const noexcept { return *scheduler_; }
  [[nodiscard]] Instant now() const noexcept { return clock_.read(); }
  [[nodiscard]] Duration cpu_time() const noexcept { return clock_.cpu_time(); }
  [[nodiscard]] bool may_skip_clock() const noexcept;
  [[nodiscard]] bool is_tracing() const noexcept { return trace_ != nullptr; }
  void trace(TraceEvent event, const Fiber* fiber) const noexcept;
  void adopt_settings() noexcept;
  void set_alarm(ShardId shard, Duration span) const noexcept;
  void clear_alarm(ShardId shard) const noexcept;
  void set_watchdog(Duration span) const noexcept;
  void unparked() const noexcept;

 private:
  Scheduler* scheduler_;
  Clock clock_;
  std::shared_ptr<Trace> trace_;
  WorkerId id_;
};

}  // namespace hearth::detail
