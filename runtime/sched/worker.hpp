// A worker: one thread that runs fibers.
//
// Fibers switch directly to one another. The one that stops chooses the next, on its own stack, and
// the thread's own stack is visited only to idle. What cannot be done until the old stack is out of
// use (parking the fiber, queueing it, freeing the stack) is left as a Departure, which the code on
// the other side of the switch completes first of all.
//
// After a switch the same fiber may be on another thread, so `this` is stale: the members that
// switch do not touch it afterwards.
//
//   worker.cpp    choosing the next fiber, and switching to it
//   upkeep.cpp    what a worker does when it reads the clock: records, timers, I/O, fairness
//   wake.cpp      placing woken and new fibers
#pragma once

#include <cstdint>
#include <exception>
#include <hearth/policy.hpp>
#include <memory>
#include <utility>

#include "fiber/block_pool.hpp"
#include "fiber/fiber.hpp"
#include "fiber/stack_pool.hpp"
#include "fiber/switch.hpp"
#include "os/error.hpp"
#include "policy/fairness.hpp"
#include "policy/reservation.hpp"
#include "sched/clock.hpp"
#include "sched/group_state.hpp"
#include "sched/live_view.hpp"
#include "sched/scheduler.hpp"

namespace hearth::detail {

class Worker {
 public:
  // Makes the calling thread this worker.
  Worker(Scheduler& scheduler, WorkerId id) noexcept;
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker();

  // The calling thread's worker, if it is one. The compiler must not keep the address of the
  // thread-local behind it across a switch, so it is read in assembly, or by a call never inlined.
#ifdef __x86_64__
  static Worker* current() noexcept {
    Worker* worker = nullptr;
    asm volatile("movq hearth_current_worker@gottpoff(%%rip), %0; movq %%fs:(%0), %0"
                 : "=r"(worker));
    return worker;
  }
#else
  static Worker* current() noexcept;
#endif

  [[nodiscard]] WorkerId id() const noexcept { return id_; }
  [[nodiscard]] const Seat& seat() const noexcept { return seat_; }
  [[nodiscard]] Scheduler& scheduler() const noexcept { return scheduler_; }
  [[nodiscard]] Station& station() const noexcept { return station_; }
  [[nodiscard]] const Policy& policy() const noexcept { return policy_; }
  [[nodiscard]] Fiber* running() const noexcept { return running_; }
  [[nodiscard]] LiveView view() const noexcept { return {scheduler_, seat_, is_idle()}; }
  RunClock& clock() noexcept { return clock_; }
  BlockCache& blocks() noexcept { return blocks_; }
  Switcher& switcher() noexcept { return switcher_; }
  std::uint64_t new_fiber_id() noexcept { return std::exchange(next_id_, next_id_ + id_step_); }
  void count(Count count) noexcept { station_.counters.add(count); }

  // For any thread. The next switch, or call that can give way, will read the clock, unless one is
  // under way just now.
  void read_clock_soon() noexcept {
    clock_.time_next_run();
    calls_until_check_.set(1);
  }

  // --- For the running fiber ---

  // The child of a fiber that forks shares this worker's ring or epoll set with its parent.
  void refuse_if_forked() const noexcept {
    if (scheduler_.is_in_forked_child()) [[unlikely]] {
      os::die("a fiber called fork(), and the child went on to use the runtime instead of exec()");
    }
  }

  // Returns when the wait named by `ticket` has been ended.
  void park(Ticket ticket, bool interruptible) noexcept;
  void yield() noexcept;

  void give_way() noexcept {
    const unsigned left = calls_until_check_.get() - 1;
    calls_until_check_.set(left);
    if (left == 0) [[unlikely]] {
      consider_giving_way();
    }
  }

  // The running fiber has ended, and whoever it wakes from here on may free it.
  void forget_running() noexcept {
    if (trace_) trace_last_run();
    running_ = nullptr;
    vacant_ = exiting_ = true;
  }

  // The running fiber is about to wait for `child`. If that has yet to start, is still in this
  // worker's queue and nothing should go first, this takes it and gives it a stack, for call().
  bool take_for_call(Fiber& child) noexcept;

  // Runs `child` to its end as a call, which spares a park, a wakeup and two switches. The caller
  // is suspended inside it, wherever it waits or moves to.
  void call(Fiber& child) noexcept;

  // Failing that, runs `child` next if it is still where this worker queued it at spawn: its parent
  // is about to wait for it. Spawn trees then run depth first, on few stacks.
  void promote(Fiber& child) noexcept;

  // --- For anything on this thread ---

  // Places a fiber whose wait has been ended, or a new one.
  void wake(Fiber& fiber) noexcept;
  void start(Fiber& fiber) noexcept;

  // Queues a runnable fiber here.
  [[gnu::always_inline]] void enqueue(Fiber& fiber, Duration patience) noexcept {
    if (fiber.priority != Priority::normal) mixed_priorities_ = true;
    if (!station_.queue(fiber.priority).push(fiber, offer_of(fiber, patience), fiber.pinned))
        [[unlikely]] {
      scheduler_.send(id_, fiber, patience);  // the inbox needs no memory
    }
  }

  [[nodiscard, gnu::always_inline]] policy::Offer offer_of(const Fiber& fiber,
                                                           Duration patience) const noexcept {
    const LlcId preferred = preferred_llc(policy_, fiber, clock_.now());
    return {fiber.due, {fiber.record, patience, preferred}};
  }

  // Asks an idle worker, if there is one, to share this one's queue.
  void call_thief() noexcept;

  // Fire the due timers, or serve the I/O, of this worker or another.
  void fire_timers(Station& station) noexcept;
  bool poll_io(Station& station, Poller::Effort effort) noexcept;

  // Changes whenever this worker places a woken fiber.
  [[nodiscard]] unsigned placements() const noexcept { return placements_; }

  void adopt_policy() noexcept;
  [[nodiscard]] bool has_current_policy() const noexcept {
    return policy_version_ == scheduler_.policy_version();
  }

  // --- For the idle loop ---

  [[nodiscard]] bool is_idle() const noexcept {
    return vacant_ && station_.next.empty() && station_.inbox.empty() &&
           (station_.queued() == 0 || holds_queue_back());
  }

  // Gathers what has fallen due, as of the latest clock reading. Returns whether that took time.
  bool collect(Poller::Effort effort) noexcept;

  // The next fiber to run, unless a strict reservation keeps it waiting.
  Fiber* pick_when_idle() noexcept;

  // Runs `first`, and whatever follows it, until there is nothing left to run.
  void run(Fiber& first) noexcept;

  [[nodiscard]] const policy::Reservation& reservation() const noexcept { return book_.current(); }
  void lapse_reservation() noexcept;

  // Gives back what fibers that have ended no longer need.
  void trim_memory() noexcept;

  // The short-sleep average of the fiber that last left the worker idle, or zero.
  [[nodiscard]] Duration expected_return() const noexcept { return expected_return_; }

  [[nodiscard]] StackPool& stack_pool() const noexcept { return stacks_.pool(); }

 private:
  struct Departure {
    enum class Kind : std::uint8_t { home, park, interruptible_park, wakeup, yield, exit };

    Kind kind = Kind::home;
    Ticket ticket{};
    Fiber* fiber = nullptr;
    Stack* stack = nullptr;  // of an exit
  };

  [[noreturn]] static void fiber_entry(Transfer transfer) noexcept;
  [[noreturn]] static void fiber_main(Transfer transfer) noexcept;
  static void* callee_main(void* worker) noexcept;
  static void arrive(Transfer transfer) noexcept;
  void exit(Stack& stack) noexcept;
  void resume_caller(Fiber& caller) noexcept;
  void leave_for(Fiber* next) noexcept;
  bool attach_stack(Fiber& fiber) noexcept;
  void end_run(Fiber* fiber) noexcept;
  void begin_run(Fiber& fiber) noexcept;
  Fiber* choose_next() noexcept;
  Fiber* pick() noexcept;
  Fiber* pick_with_care() noexcept;

  void tick(Fiber* ended, bool run_ended) noexcept;
  void account(Fiber* ended, RunClock::Span span) noexcept;
  void count_move(Fiber& fiber) noexcept;
  void trace_span(const Fiber* ended, RunClock::Span span) noexcept;
  void trace_run(const Fiber& fiber, Instant began) noexcept;
  [[gnu::cold]] void trace_last_run() noexcept;
  void balance() noexcept;
  void consider_giving_way() noexcept;
  void reserve_for(const Fiber& fiber) noexcept;
  void admit(const Fiber& fiber) noexcept;
  void publish_reservation(policy::Outcome outcome) noexcept;

  void wake_by_the_rules(Fiber& fiber) noexcept;
  void place(Fiber& fiber, Instant due, std::optional<policy::Waker> waker) noexcept;
  void accept(Fiber& fiber, Duration patience) noexcept;
  void run_next(Fiber& fiber, Duration patience) noexcept;
  void drain_inbox() noexcept;

  [[nodiscard]] bool holds_queue_back() const noexcept {
    return policy_.reservation == Policy::Reservation::strict && reservation().holds(clock_.now());
  }

  Scheduler& scheduler_;
  Station& station_;
  const Seat& seat_;
  WorkerId id_;
  unsigned id_step_ = scheduler_.id_step();
  std::uint64_t next_id_ = index(id_) + 2;
  Policy policy_;
  unsigned policy_version_ = 0;
  std::shared_ptr<Trace> trace_;

  Fiber* running_ = nullptr;
  bool vacant_ = true;       // no fiber is running, or the one that is has stopped
  bool collecting_ = false;  // wakeups come from timers and I/O, not from the running fiber
  bool exiting_ = false;     // they come from a fiber that has ended
  bool has_woken_ = false;   // the running fiber has woken another, first at `first_wake_`
  bool mixed_priorities_ = false;
  bool handoffs_overdue_ = false;
  bool balance_is_due_ = false;
  WorkerId came_from_ = no_worker;             // where the running fiber ran before
  Priority next_priority_ = Priority::normal;  // of the fiber in the next slot
  unsigned placements_ = 0;
  Hint<unsigned> calls_until_check_;
  unsigned check_stride_ = 1;
  Instant first_wake_;
  Instant queue_served_at_;
  Departure departure_;
  RunClock clock_;
  Switcher switcher_;
  SavedContext home_ = nullptr;
  Fiber* stackless_ = nullptr;  // a fiber that could not start, for the thread's own stack to end

  policy::ReservationBook book_;
  Duration expected_return_{};
  policy::PriorityPicker priorities_;
  policy::LoadMeter load_meter_;
  Instant checked_at_;
  Instant balance_at_;
  unsigned balance_round_ = 0;

  BlockCache blocks_;
  StackCache stacks_;
};

// Places a woken or a new fiber from a thread that is not one of its scheduler's workers.
void wake_from_outside(Fiber& fiber) noexcept;
void start_from_outside(Fiber& fiber) noexcept;

}  // namespace hearth::detail
