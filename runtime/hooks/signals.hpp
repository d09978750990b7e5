// Every handler of the program's runs through one of hearth's, which sees that it runs on the right
// kernel thread, never beside the thread's own code, and never in the middle of hearth's.
#pragma once

#include <ucontext.h>

#include <csignal>

#include "hooks/call.hpp"
#include "hooks/caller.hpp"

namespace hearth::detail {

class Signal {
 public:
  Signal(siginfo_t& info, ucontext_t& context) noexcept : info_{info}, context_{context} {}

  [[nodiscard]] const siginfo_t& info() const noexcept { return info_; }
  [[nodiscard]] ucontext_t& context() const noexcept { return context_; }

  // It is hearth's own, and has no handler.
  [[nodiscard]] bool is_poke() const noexcept;

  // The interrupted instruction caused it. If it `recurs`, it does so whenever that is tried.
  [[nodiscard]] bool is_fault() const noexcept;
  [[nodiscard]] bool recurs() const noexcept;

  // Runs the program's handler, which may never return.
  void deliver();

  // The same as if the kernel thread had the identity `other`.
  void deliver_as(ThreadPointer other, ThreadPointer present);

  void defer(Deferral& deferral) noexcept;

 private:
  void run_handler();

  siginfo_t& info_;
  ucontext_t& context_;
};

// Interrupts that kernel thread of this process, without the program's knowing.
void poke(pid_t thread) noexcept;

// Has the kernel send the calling kernel thread that signal.
void send_to_self(const siginfo_t& info) noexcept;

// The signal mask that the kernel keeps in a context, which is shorter than libc's.
std::uint64_t mask_in(const ucontext_t& context) noexcept;
void set_mask_in(ucontext_t& context, std::uint64_t mask) noexcept;

std::uint64_t current_mask() noexcept;

// Returns the one before.
std::uint64_t set_mask(std::uint64_t mask) noexcept;

// For rt_sigaction().
Verdict change_action(Call& call) noexcept;

// For the handlers from before the process was patched.
void wrap_handlers() noexcept;

// Has `say` called before SIGINT or SIGTERM ends a process that has no handler for it.
void set_last_words(void (*say)() noexcept) noexcept;

void unlock_actions_in_child() noexcept;

}  // namespace hearth::detail
