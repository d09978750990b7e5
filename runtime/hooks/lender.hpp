// A sleeping thread that lends its identity to one cooperative() call at a time.
//
// The fiber stays on workers throughout, since it may use any of hearth's own calls. So a system
// call that cannot be served there is made for it by the lender, while it waits.
#pragma once

#include <hearth/event.hpp>

#include "fiber/fiber.hpp"
#include "fiber/identity.hpp"
#include "hooks/call.hpp"
#include "hooks/caller.hpp"
#include "os/futex.hpp"
#include "os/thread.hpp"

namespace hearth::detail {

class Worker;

class Lender final : public Identity,
                     public Guest {  // NOLINT(misc-multiple-inheritance): interfaces
 public:
  // An idle one, or else a new one. Throws std::system_error if no thread can be started.
  static Lender& borrow();
  void give_back() noexcept;

  // The first and the last that the fiber does with it. They carry its errno and its exceptions.
  void begin_call() noexcept;
  void end_call() noexcept;

  void take_off() noexcept override;
  void put_on() noexcept override;
  [[nodiscard]] bool is_on() const noexcept override { return thread_pointer() == own_pointer_; }
  void begin_calls_in_place() noexcept override { caller_.enter(); }
  void end_calls_in_place() noexcept override { caller_.leave(); }
  [[nodiscard]] bool makes_calls_in_place() const noexcept override { return caller_.depth != 0; }
  void delegate(const std::function<void()>& work) noexcept override;

  void carry(Call& call) noexcept override;
  void on_signal(Signal& signal) override;
  void note_fork() noexcept override;

  ListLink<Lender> link;  // while it is idle

 private:
  struct Request {
    const std::function<void()>& work;
    Event done{};
  };

  explicit Lender(unsigned shelf) noexcept;
  ~Lender() = default;

  // --- On its own thread ---
  void serve_borrowers() noexcept;
  bool retire_if_unused() noexcept;
  void as_itself(const std::function<void()>& work) noexcept;

  // --- For the fiber, with the identity off ---
  void ask(const std::function<void()>& work, bool may_be_cut_short) noexcept;
  void refuse(Call& call) noexcept;

  bool raise_on_worker(const Call& call) noexcept;

  // What its own thread has.
  const ThreadPointer own_pointer_ = thread_pointer();
  const pid_t process_ = ::getpid();
  const pid_t thread_ = ::gettid();
  const Duration timer_slack_ = os::timer_slack();
  Caller& caller_ = this_caller();
  Worker** const current_worker_;
  Exceptions& exceptions_ = Exceptions::of_this_thread();
  int& error_ = errno;
  const unsigned shelf_;

  SpinLock storage_lock_;  // held by whichever kernel thread is using its thread-local storage
  Fiber* fiber_ = nullptr;
  ThreadPointer workers_pointer_{};
  std::span<const std::byte> own_stack_;
  unsigned refusals_ = 0;
  std::uint64_t mask_ = 0;  // of its own thread's signals
  int raised_ = 0;          // a signal that the fiber has sent itself, and is about to handle
  bool was_used_ = true;    // since it last looked; under its shelf's lock

  os::FutexWord has_request_{0};
  Request* request_ = nullptr;
  std::atomic<bool> gives_up_{false};
  Deferral deferral_;
};

}  // namespace hearth::detail
