// A discrete-event model of the runtime. It plays the part of runtime/sched, and like it takes
// every decision from runtime/policy.
//
// One thing is left out to save events: a spinning worker looks at the others only while one of
// them has something to find.
//
//   engine.cpp     the event loop, and running fibers
//   placing.cpp    wakeups and queues
//   idling.cpp     spinning, parking and the watch
//   stealing.cpp   looks at other workers
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <hearth/policy.hpp>
#include <queue>

#include "common/tally.hpp"
#include "lockfree/watch.hpp"
#include "observe/counters.hpp"
#include "policy/wakeup.hpp"
#include "sim/board.hpp"

namespace bench::sim {

class Engine {  // NOLINT(clang-analyzer-optin.performance.Padding): there is one
 public:
  Engine(const Topology& topology, const hearth::Policy& policy, const Costs& costs);

  [[nodiscard]] Instant now() const noexcept { return board_.now; }
  [[nodiscard]] const Costs& costs() const noexcept { return board_.costs; }
  [[nodiscard]] const Board& board() const noexcept { return board_; }
  [[nodiscard]] const std::deque<Fiber>& fibers() const noexcept { return fibers_; }
  [[nodiscard]] std::uint64_t events() const noexcept { return handled_; }
  [[nodiscard]] std::size_t fibers_in_transit() const noexcept { return in_transit_; }
  [[nodiscard]] hearth::Stats stats() const noexcept;
  [[nodiscard]] Duration cpu_time() const noexcept;

  Group& add_group();

  // As Runtime::spawn() does from a plain thread.
  void spawn(Program program, Group* group = nullptr);

  void run_until(Instant end);

  // For tests: called after each event, and as each run begins.
  std::function<void()> after_event;
  std::function<void(const Worker&, const Fiber&)> on_run;

 private:
  using Count = detail::Count;
  using Theft = policy::Theft<View>;

  struct Event {
    enum class Kind : std::uint8_t { step, arrival, completion, timer, idle };

    bool operator>(const Event& other) const noexcept {
      return time != other.time ? time > other.time : order > other.order;
    }

    Instant time;
    std::uint64_t order;
    Fiber* fiber;
    std::uint32_t epoch;
    WorkerId worker;
    Kind kind;
  };

  // The state of one look at other workers.
  struct Look {
    Instant lead = never;
    bool deferred = false;
  };

  void post(Instant time, Event::Kind kind, const Worker& w, Fiber* fiber = nullptr);
  void handle(const Event& event);
  void begin_run(Worker& w, Fiber& fiber);
  void step(Worker& w);
  bool act(Worker& w, const Work& work);
  bool act(Worker& w, const SleepUntil& sleep);
  bool act(Worker& w, const Send& send);
  bool act(Worker& w, const Receive& receive);
  bool act(Worker& w, MaybeYield action);
  bool block_on(Worker& w, std::deque<Fiber*>& waiters);
  void notify(Worker& w, const Mailbox& mailbox, std::deque<Fiber*>& waiters);
  void end_run(Worker& w);
  void block(Worker& w);

  View view(Worker& w) noexcept { return {board_, w, is_idle(w)}; }
  [[nodiscard]] bool holds_queue_back(const Worker& w) const noexcept;
  [[nodiscard]] bool is_idle(const Worker& w) const noexcept;
  [[nodiscard]] LlcId preferred_llc(const Fiber& fiber) const noexcept;
  [[nodiscard]] policy::Offer offer_of(const Fiber& fiber, Instant due,
                                       Duration patience) const noexcept;
  void place(Worker& w, Fiber& fiber, Instant due, std::optional<policy::Waker> waker);
  void send(Worker& from, Worker& to, Fiber& fiber, Duration patience);
  void accept(Worker& w, Fiber& fiber, Duration patience);
  void enqueue(Worker& w, Fiber& fiber, Duration patience);
  bool fire_timers(Worker& w, Worker& owner);
  bool poll_io(Worker& w, Worker& owner);
  void collect(Worker& w);
  Fiber* pick(Worker& w);
  void publish_reservation(Worker& w, policy::Outcome outcome);

  void go_idle(Worker& w);
  void idle_step(Worker& w);
  void attend(Worker& w);
  void plan_idle(Worker& w, Instant lead);
  void schedule_idle(Worker& w, Instant time);
  void park(Worker& w, Instant lead);
  bool keeps_watch(const Worker& w);
  void rouse(Worker& waker, Worker& w);
  void go_busy(Worker& w);

  void expose(const Worker& victim);
  bool look_around(Worker& w, Look& look);
  bool visit(Worker& w, Worker& victim, Look& look);
  bool steal(Worker& w, Worker& victim, const Theft& theft, Look& look);
  bool is_ripe(Instant time, Look& look) const noexcept;
  bool is_mine(Worker& w, const Worker& victim, const Theft& theft, Look& look);
  void keep(Worker& w, Worker& victim, Fiber& fiber, Count reason);
  void call_thief(Worker& w, WorkerId thief, WorkerId victim);
  void balance(Worker& w);

  detail::Watch watch_;
  hearth::Policy policy_;
  Board board_;
  Memory memory_;
  detail::Counters counters_;
  std::deque<Fiber> fibers_;
  std::deque<Group> groups_;
  std::priority_queue<Event, std::vector<Event>, std::greater<>> events_;
  std::size_t in_transit_ = 0;
  std::uint64_t posted_ = 0;
  std::uint64_t handled_ = 0;
  Worker outsider_;  // stands for the thread that spawns
  Instant next_sweep_;
  Instant seen_activity_at_;
  Duration parked_time_{};
};

}  // namespace bench::sim
