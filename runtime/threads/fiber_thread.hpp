// One of the program's threads, and the fiber that carries it.
//
// The thread keeps its own stack and thread-local storage wherever it runs. The fiber is an
// ordinary one with a stack of its own, on which the thread's system calls are served, so the
// scheduler takes none of the thread's. While the thread is on its kernel thread the fiber waits
// for it. While the thread is away, its kernel thread sleeps on a third, small stack.
#pragma once

#include "fiber/fiber.hpp"
#include "hooks/call.hpp"
#include "hooks/caller.hpp"
#include "lockfree/passage.hpp"
#include "threads/tally.hpp"
#include "threads/thread_record.hpp"

namespace hearth::detail {

struct WorkerWatch;

// Only the processors that can run threads as fibers have it.
extern "C" [[gnu::weak]] void hearth_thread_is_running_on_a_worker();

class FiberThread final : public Guest {
 public:
  // For the calling thread, with none of libc's locks. Null if there is no memory. With no
  // record, it stays on a worker whatever that costs.
  static FiberThread* make(ThreadRecord* record) noexcept;

  // The thread has one share, and so does its fiber from the time that it is asked for.
  void release() noexcept;

  // --- On its kernel thread ---

  // Asks the keeper for one if need be, and returns whether it has one.
  bool get_fiber() noexcept;

  // Returns on a worker, unless the answer is false.
  bool leave(const Call& call) noexcept;

  // Its last call.
  void depart() noexcept;

  // --- For its fiber ---

  void run_as_fiber() noexcept;

  // When that has ended, or could not be made.
  void end_application() noexcept { answer(Application::none); }

  // --- Away ---

  void carry(Call& call) noexcept override;
  void on_signal(Signal& signal) override;
  void note_fork() noexcept override {}  // it forks only on its kernel thread

  Tally tally;
  FiberThread* next_applicant = nullptr;

 protected:
  ~FiberThread() = default;

 private:
  enum class Application : std::uint32_t { none, pending, granted };

  static inline const Frame no_frame = []() noexcept {
    Frame frame{};
    frame.return_address = reinterpret_cast<std::uintptr_t>(&hearth_thread_is_running_on_a_worker);
    return frame;
  }();

  explicit FiberThread(ThreadRecord* record) noexcept;

  // --- On its kernel thread ---
  [[noreturn]] static void begin_to_sleep(Transfer from) noexcept;
  static void sleep(void* self) noexcept;
  [[noreturn]] void come_back() noexcept;
  void ring() noexcept;

  // --- On a worker ---
  void answer(Application state) noexcept;
  void host() noexcept;
  static void* serve_call(void* self) noexcept;
  [[nodiscard]] std::optional<Cause> cause_to_return() const noexcept;
  std::optional<Cause> consult_record(const Call& call, bool has_switched) noexcept;
  void add_time(Instant until) noexcept;
  void put_on() noexcept;
  void take_off() noexcept;
  void take_back(Signal& signal) noexcept;

  [[nodiscard]] std::byte* room(std::size_t offset) noexcept {
    return reinterpret_cast<std::byte*>(this) + offset;
  }

  // What each call on a worker touches.
  const ThreadPointer own_pointer_ = thread_pointer();
  ThreadPointer workers_pointer_{};
  Fiber* carrier_ = nullptr;
  SavedContext carriers_base_ = nullptr;  // below which calls are served
  Call* call_ = nullptr;
  ThreadRecord* record_;
  const Frame* shown_ = &no_frame;  // to a debugger, beneath the sleeping kernel thread
  WorkerWatch* watch_ = nullptr;
  std::atomic<pid_t> worker_thread_{0};  // while its own code runs there
  std::uint32_t summons_ = 0;            // as of leaving
  Instant running_since_;
  Passage passage_;
  bool send_has_switched_ = false;  // since its last call of another kind
  Cause cause_{};                   // of its latest return

  // Handed over in a passage: where it goes on, after a call or else after a signal.
  SavedContext context_ = nullptr;
  ucontext_t* interrupted_ = nullptr;
  siginfo_t trap_{};  // that was taken on a worker, and is to be handled on its kernel thread

  Caller& caller_ = this_caller();
  Deferral deferral_;  // of a signal that found the kernel thread asleep
  SpinLock bell_lock_;
  Fiber* bell_ = nullptr;  // the fiber, until it ends
  std::atomic<bool> has_departed_{false};
  std::atomic<Application> application_{Application::none};
  std::atomic<unsigned> shares_{1};
};

// Has that thread return to its kernel thread before it runs more of its own code, since it is
// about to be sent a signal or given other settings. A few others may come too.
void summon(pid_t thread) noexcept;

// For the rest of a call that has left its worker.
void finish_on_kernel_thread(Call& call) noexcept;

}  // namespace hearth::detail
