// The runtime's own scheduler on simulated CPUs. It plays the part of runtime/sched: where that
// switches to a fiber, this acts out the fiber's program.
#pragma once

#include <deque>

#include "core/worker.hpp"
#include "sim/host.hpp"

namespace bench::sim {

class Engine {  // NOLINT(clang-analyzer-optin.performance.Padding): there is one
 public:
  using Worker = core::Worker<Host>;

  Engine(const Topology& topology, const hearth::Policy& policy, const Costs& costs);
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  ~Engine();

  [[nodiscard]] Instant now() const noexcept { return hardware_.now; }
  [[nodiscard]] const Costs& costs() const noexcept { return hardware_.costs; }
  Account take_account() noexcept { return std::exchange(hardware_.account, {}); }
  [[nodiscard]] const core::Shared<Host>& shared() const noexcept { return shared_; }
  [[nodiscard]] const std::deque<Worker>& workers() const noexcept { return workers_; }
  [[nodiscard]] const std::deque<Fiber>& fibers() const noexcept { return fibers_; }
  [[nodiscard]] hearth::Stats stats() const noexcept;

  Group& add_group() { return groups_.emplace_back(shared_.topology.llcs()); }

  // As Runtime::spawn() does from a plain thread.
  void spawn(Program program, Group* group = nullptr);

  void run_until(Instant end) { hardware_.run_until(end); }

  // For tests. The first is called as each run begins, and may throw.
  std::function<void(const Worker&, const Fiber&)> on_run;
  Host::Tracer tracer;

 private:
  void run_worker(Worker& w);
  void run_fiber(Worker& w, Fiber& fiber);
  void switch_to(Worker& w, Fiber* next);

  // Each returns whether the fiber is still running.
  bool act(Worker& w, const Work& work);
  bool act(Worker& w, const SleepUntil& sleep);
  bool act(Worker& w, const Send& send);
  bool act(Worker& w, const Receive& receive);
  bool act(Worker& w, MaybeYield action);
  bool act(Worker& w, const Spawn& spawn);
  bool act(Worker& w, Join action);
  bool act(Worker& w, const Arrive& arrive);
  static bool act(Worker& w, Depart action);
  void exit(Worker& w);
  bool block(Worker& w);
  bool block_on(Worker& w, const Mailbox& mailbox, std::deque<Fiber*>& waiters);
  bool notify(Worker& w, const Mailbox& mailbox, std::deque<Fiber*>& waiters);
  void wake(Fiber& fiber);

  Hardware hardware_;
  Memory memory_;
  std::deque<Fiber> fibers_;  // outlast the timers that they are in
  std::vector<Fiber*> ended_;
  std::deque<Group> groups_;
  core::Shared<Host> shared_;
  std::deque<Cpu> cpus_;
  std::deque<Worker> workers_;
  detail::Counters outside_;
  bool is_ending_ = false;
};

}  // namespace bench::sim
