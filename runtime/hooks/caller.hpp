// What the hooks know of the thread that makes a system call.
//
// "Thread" means an identity here: thread-local storage, a stack and an id. Its code runs either
// on the kernel thread that was made for it, or as a *guest* on a worker, which has then
// loaded its thread pointer.
#pragma once

#include <atomic>
#include <csignal>
#include <cstdint>
#include <hearth/detail/spin_lock.hpp>

namespace hearth::detail {

struct Call;
class Signal;

class Guest {
 public:
  // For a call that it makes on a worker.
  virtual void carry(Call& call) noexcept = 0;

  // For a signal that finds its thread pointer loaded: on a worker, or on its own kernel thread.
  virtual void on_signal(Signal& signal) = 0;

  // In the child of a fork() or a vfork() that it made on a worker.
  virtual void note_fork() noexcept = 0;

 protected:
  ~Guest() = default;
};

// A signal that came at a moment when its handler could not run. It has been queued again, and the
// kernel thread blocks all signals until the system call under way is over.
struct Deferral {
  void take_over(Deferral& other) noexcept;
  void end() noexcept;

  std::atomic<bool> is_active{false};
  bool restarts = false;   // its handler has SA_RESTART
  std::uint64_t mask = 0;  // from before, as the kernel has it

  // A real-time signal that is queued again goes behind others of its number. Until `requeued`
  // comes round, each of those is therefore handled with the information of the one before.
  siginfo_t requeued{};
  siginfo_t oldest{};
};

struct Caller {
  enum class Clone : std::uint8_t {
    none,
    copies_memory,
    borrows_memory,  // while its parent waits
    has_borrowed,    // the same, after its first call
    runs_beside,  // in the same memory and with the same thread pointer, as a leak checker's does
  };

  // Between these, its system calls are made in place. A signal that was put off is handled after.
  void enter() noexcept {
    ++depth;
    std::atomic_signal_fence(std::memory_order_seq_cst);
  }

  void leave() noexcept {
    std::atomic_signal_fence(std::memory_order_seq_cst);
    --depth;
    std::atomic_signal_fence(std::memory_order_seq_cst);
    if (depth == 0 && deferral.is_active) deferral.end();
  }

  std::uint32_t depth = 0;  // of calls that are in hearth's hands; assembly reads the first two
  Deferral deferral;
  std::atomic<Guest*> guest{nullptr};  // null on its kernel thread
  Clone clone = Clone::none;  // which it has just asked for, so that its next call may be a child's
  bool has_virtual_time = false;
  bool is_in_condition = false;  // see cooperative.cpp
};

// NOLINTNEXTLINE(cppcoreguidelines-avoid-non-const-global-variables): a call brings no context
extern "C" [[gnu::tls_model("initial-exec"),
             gnu::visibility("hidden")]] constinit thread_local Caller hearth_caller;

// The same, for code that may have changed its thread pointer. It is never inlined.
Caller& this_caller() noexcept;

// For a SpinLock that a signal's handler may want, by making a system call.
class QuietLock {
 public:
  explicit QuietLock(SpinLock& lock) noexcept : lock_{lock} {
    caller_.enter();
    lock_.lock();
  }
  QuietLock(const QuietLock&) = delete;
  QuietLock& operator=(const QuietLock&) = delete;
  ~QuietLock() {
    lock_.unlock();
    caller_.leave();
  }

 private:
  Caller& caller_ = this_caller();
  SpinLock& lock_;
};

}  // namespace hearth::detail
