// A worker's thread: it runs the fibers that core::Worker chooses, by switching stacks.
//
// Fibers switch directly to one another. The one that stops chooses the next, on its own stack, and
// the thread's own stack is visited only to idle. What cannot be done until the old stack is out of
// use (parking the fiber, queueing it, freeing the stack) is left as a Departure, which the code on
// the other side of the switch completes first of all.
//
// After a switch the same fiber may be on another thread, so `this` is stale: the members that
// switch do not touch it afterwards.
#pragma once

#include <cstdint>
#include <utility>

#include "core/worker.hpp"
#include "fiber/block_pool.hpp"
#include "fiber/identity.hpp"
#include "fiber/stack_pool.hpp"
#include "fiber/switch.hpp"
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

  // The thread-local itself, for a thread that lends its identity to fibers.
  static Worker** pointer_of_this_thread() noexcept;

  [[nodiscard]] Scheduler& scheduler() const noexcept { return core.host.scheduler(); }
  [[nodiscard]] bool is_spare() const noexcept { return core.is_spare(); }
  [[nodiscard]] bool has_spares() const noexcept {
    return scheduler().config().spares != 0 && policy::calls_spares(core.policy());
  }
  [[nodiscard]] Fiber* running() const noexcept { return core.running(); }
  std::uint64_t new_fiber_id() noexcept { return std::exchange(next_id_, next_id_ + id_step_); }

  // For a fiber that has yet to start. Throws as StackFactory::make() does.
  void give_stack(Fiber& fiber) { fiber.stack = &stacks_.acquire(fiber.stack_class); }

  // Runs fibers until the scheduler stops.
  void run() noexcept;

  // --- For the running fiber ---

  // The child of a fiber that forks shares this worker's ring or epoll set with its parent.
  void refuse_if_forked() const noexcept {
    if (fork_detector_.has_forked()) [[unlikely]] {
      os::die("a fiber called fork(), and the child went on to use the runtime instead of exec()");
    }
  }

  // Returns when the wait named by `ticket` has been ended.
  void park(Ticket ticket, bool interruptible) noexcept;
  void yield() noexcept;

  void give_way() noexcept {
    if (!core.clock.skip_call()) [[unlikely]] {
      consider_giving_way();
    }
  }

  // The fiber's packets arrive on that CPU. It may return on another worker.
  void consider_following(unsigned cpu) noexcept;

  // It returns on that worker, or on one that took it after `patience`.
  void move_to(WorkerId to, Duration patience) noexcept;

  // Pins the fiber to that worker, and returns there.
  void move_and_pin(WorkerId to) noexcept;

  // The running fiber is about to wait for `child`. If that has yet to start, is still in this
  // worker's queue and nothing should go first, this takes it and gives it a stack, for call().
  bool take_for_call(Fiber& child) noexcept;

  // Runs `child` to its end as a call, which spares a park, a wakeup and two switches. The caller
  // is suspended inside it, wherever it waits or moves to. Spawn trees then run depth first.
  void call(Fiber& child) noexcept;

  core::Worker<LiveHost> core;
  BlockCache blocks;
  Switcher switcher;
  Identity* identity = nullptr;  // that the running fiber is wearing

 private:
  struct Departure {
    enum class Kind : std::uint8_t { idle, park, wakeup, move, yield, exit };

    Kind kind = Kind::idle;
    bool is_interruptible = false;  // of a park, as is the ticket
    WorkerId to{};                  // of a move, as is the next
    policy::Span patience{};
    Ticket ticket{};
    Fiber* fiber = nullptr;
    Stack* stack = nullptr;  // of an exit
  };

  [[noreturn]] static void fiber_entry(Transfer transfer) noexcept;
  [[noreturn]] static void fiber_main(Transfer transfer) noexcept;
  static void* callee_main(void* worker) noexcept;
  static void arrive(Transfer transfer) noexcept;
  template <class... Arguments>
  void as_itself(void (Worker::*step)(Arguments...) noexcept, Arguments... arguments) noexcept;
  void exit(Stack& stack) noexcept;
  void resume_caller(Fiber& caller) noexcept;
  void leave_to_be_placed(Fiber& fiber) noexcept;
  void leave_for(Fiber* next) noexcept;
  bool attach_stack(Fiber& fiber) noexcept;
  void consider_giving_way() noexcept;

  os::ForkDetector fork_detector_;
  unsigned id_step_ = scheduler().id_step();
  std::uint64_t next_id_ = index(core.id) + 2;
  Departure departure_;
  SavedContext idle_context_ = nullptr;
  Fiber* stackless_ = nullptr;  // a fiber that could not start, for the thread's own stack to end
  StackCache stacks_;
};

// For the length of a block, a fiber that wears another thread's identity has its worker's. Other
// fibers expect that after a switch, and no system call suspends the fiber meanwhile.
class WorkersIdentity {
 public:
  // The sanitizer's check of the virtual call would itself make system calls.
  __attribute__((no_sanitize("vptr"))) explicit WorkersIdentity(const Worker* worker) noexcept
      : worn_{worker != nullptr ? worker->identity : nullptr} {
    if (worn_ != nullptr) [[unlikely]]
      worn_->take_off();
  }
  WorkersIdentity(const WorkersIdentity&) = delete;
  WorkersIdentity& operator=(const WorkersIdentity&) = delete;
  ~WorkersIdentity() {
    if (worn_ != nullptr) [[unlikely]]
      worn_->put_on();
  }

 private:
  Identity* worn_;
};

template <class Step, class... Arguments>
[[gnu::cold, gnu::noinline]] decltype(auto) step_in_place(Step step, Arguments... arguments) {
  const CallsInPlace in_place;
  return step(arguments...);
}

// Takes one step under a CallsInPlace, for which a hot path pays only by testing the identity.
template <class Step, class... Arguments>
[[gnu::always_inline]] inline decltype(auto) with_calls_in_place(Step step, Worker* worker,
                                                                 Arguments... arguments) {
  if (worker == nullptr || worker->identity == nullptr) return step(worker, arguments...);
  return step_in_place(step, worker, arguments...);
}

}  // namespace hearth::detail
