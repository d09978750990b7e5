// The simulated host of runtime/core.
#pragma once

#include <functional>
#include <hearth/detail/visit.hpp>
#include <map>
#include <optional>

#include "core/group.hpp"
#include "core/remote.hpp"
#include "sim/cpu.hpp"
#include "sim/program.hpp"

namespace bench::sim {

namespace core = detail::core;
using Group = core::Group<SimulatedMemory>;

struct Fiber : core::Entity {
  Fiber(Program own, Group* joined) noexcept : program{std::move(own)}, group{joined} {}

  Program program;
  Group* group;
  Home* home = nullptr;
  detail::WaitWord word;
  detail::Ticket ticket{};  // of its current wait
  Fiber* next_in_inbox = nullptr;
  std::optional<core::Timer<Fiber>> timer;
  Instant runnable_since;            // which for a socket is before any worker knows
  bool must_retry = false;           // its current action blocked
  std::optional<detail::Stay> stay;  // once it has arrived at its home
  Fiber* parent = nullptr;
  std::vector<Fiber*> children;
  bool is_joining = false;
};

// A worker's sockets and pipes. It is one shared line, as a ring's indices are.
class alignas(detail::os::cache_span) Poller {
 public:
  // `wake` ends a fiber's wait, on the worker that is polling.
  Poller(Cpu& owner, std::function<void(Fiber&)> wake) : owner_{owner}, wake_{std::move(wake)} {}

  void begin_wait() noexcept { Cpu::access(this, true), ++waiting_; }

  void finish(Fiber& fiber, Instant time) {
    Cpu::access(this, true);
    finished_.emplace(time, &fiber);
    owner_.is_parked() ? owner_.unpark() : owner_.disturb(time);
  }

  [[nodiscard]] Instant next_finished() const noexcept {
    return finished_.empty() ? never : finished_.begin()->first;
  }

  [[nodiscard]] bool is_in_use() const noexcept { return Cpu::access(this, false), waiting_ != 0; }
  [[nodiscard]] bool may_have_work(Instant now) const noexcept { return next_finished() <= now; }

  bool poll(detail::policy::Effort /*effort*/, Instant /*now*/, Instant /*horizon*/) noexcept {
    if (!may_have_work(owner_.now())) return false;
    for (Cpu::access(this, true); may_have_work(owner_.now()); --waiting_) {
      wake_(*finished_.extract(finished_.begin()).mapped());
    }
    return true;
  }

  [[nodiscard]] static bool exclude_others() noexcept { return true; }
  void wait(Duration limit) noexcept {
    owner_.park(std::min(detail::later_by(owner_.now(), limit), next_finished()));
  }
  bool finish_wait(Instant now) noexcept { return poll({}, now, now); }
  static bool take_alarm() noexcept { return false; }  // the time tells
  void interrupt() noexcept { owner_.unpark(); }

 private:
  Cpu& owner_;
  std::function<void(Fiber&)> wake_;
  unsigned waiting_ = 0;
  std::multimap<Instant, Fiber*> finished_;
};

struct Host {
  using Fiber = sim::Fiber;
  using Memory = SimulatedMemory;
  using Poller = sim::Poller;
  using Tracer = std::function<void(const detail::TraceEvent&, const Fiber*)>;

  struct Doorbell {
    static void ring() noexcept {}  // the simulated monitor never sleeps
  };

  static constexpr bool checks_invariants = true;
  [[nodiscard]] Instant now() const noexcept { return hardware.now; }
  [[nodiscard]] Duration cpu_time() const noexcept { return now().time_since_epoch(); }
  void spin(Instant until) const { Cpu::current->spin(std::min(until, poller->next_finished())); }
  void set_alarm(detail::ShardId shard, Duration span) const {
    hardware.set(hardware.alarms[index(shard)], now() + span);
  }
  void clear_alarm(detail::ShardId shard) const {
    hardware.set(hardware.alarms[index(shard)], never);
  }
  static void set_watchdog(Duration /*span*/) noexcept {}  // there are no spares
  static void unparked() noexcept {}
  static void adopt_settings() noexcept {}
  static bool may_skip_clock() noexcept { return true; }
  [[nodiscard]] bool is_tracing() const noexcept { return tracer != nullptr; }
  void trace(const detail::TraceEvent& event, const Fiber* fiber) const { tracer(event, fiber); }

  Hardware& hardware;
  const Tracer& tracer;
  const Poller* poller = nullptr;  // of a worker
};

}  // namespace bench::sim
