// What the hooks need of the processor. Each architecture's directory has the assembly.
#pragma once

#include <ucontext.h>

#include <array>
#include <csignal>
#include <cstddef>
#include <cstdint>
#include <span>

#include "hooks/patch.hpp"

namespace hearth::detail {

// The registers of a thread at one of its system calls, as hearth_entry() saves them on its stack.
// The vector registers adjoin it. They are all put back, and the thread goes on at `resume`.
struct Frame {
#ifdef __aarch64__
  [[nodiscard]] long& result() noexcept { return arguments[0]; }

  std::array<long, 6> arguments;
  std::array<long, 2> x6_and_x7;
  long number;
  std::array<long, 9> x9_to_x18;  // but for x16
  std::array<long, 11> x19_to_x29;
  std::uintptr_t return_address;  // for unwinders, and with x29 it makes a frame record
  std::array<long, 2> nzcv_and_fpsr;
  const Site* site;
  std::uintptr_t resume;
  std::array<long, 2> x16_and_x30;  // as the stub pushed them
#else
  [[nodiscard]] long& result() noexcept { return number; }

  long number;
  std::array<long, 6> arguments;
  const Site* site;
  std::uintptr_t resume;
  std::uintptr_t stack_pointer;
  std::uintptr_t return_address;       // for unwinders, as are the rest
  std::array<long, 7> kept_registers;  // and one word of padding
#endif
};

extern "C" {
// Where every patched call goes. It raises Caller::depth, calls hearth_trap(), lowers the depth
// again, and then lets in the signals that were put off meanwhile.
[[gnu::visibility("hidden")]] void hearth_entry();
[[gnu::visibility("hidden")]] void hearth_trap(Frame& frame) noexcept;

// The end of that assembly, whose own system calls must not be patched.
[[gnu::visibility("hidden")]] void hearth_own_code_end();

// Calls `function`, and makes a debugger see whichever Frame `*shown` points to as its caller.
void hearth_call_beneath(void* argument, void (*function)(void*), const Frame* const* shown);
}

// The base of a thread's thread-local storage. The compiler keeps the addresses of thread-locals,
// errno's too, so a function that changes it must use none afterwards.
enum class ThreadPointer : std::uintptr_t {};

inline ThreadPointer thread_pointer() noexcept {
  ThreadPointer pointer{};  // NOLINT(misc-const-correctness): the assembly writes it
#ifdef __x86_64__
  asm volatile("movq %%fs:0, %0" : "=r"(pointer));
#elif defined(__aarch64__)
  asm volatile("mrs %0, tpidr_el0" : "=r"(pointer));
#endif
  return pointer;
}

inline void load_thread_pointer([[maybe_unused]] ThreadPointer pointer) noexcept {
#ifdef __x86_64__
  asm volatile("wrfsbase %0" ::"r"(pointer) : "memory");
#elif defined(__aarch64__)
  asm volatile("msr tpidr_el0, %0" ::"r"(pointer) : "memory");
#endif
}

// --- The context that a signal interrupted ---

std::uintptr_t program_counter(const ucontext_t& context) noexcept;
void set_program_counter(ucontext_t& context, std::uintptr_t pc) noexcept;

// A handler may unwind the thread, or ask where it was, and must not find it in hearth's assembly.
// disguise() moves the context to the call's own place. Unless the handler has changed that,
// undo_disguise() moves it back.
struct Disguise {
  std::uintptr_t shown_pc = 0;
  std::array<std::uintptr_t, 4> real{};
};
Disguise disguise(ucontext_t& context) noexcept;
void undo_disguise(ucontext_t& context, const Disguise& worn) noexcept;

// Copies all that the kernel saved for a handler into `room`, which begins at a page, so that any
// thread can return from that handler. Null if it does not fit.
ucontext_t* copy_context(const ucontext_t& context, std::span<std::byte> room) noexcept;
extern "C" [[noreturn]] void hearth_resume_context(ucontext_t& copy);

}  // namespace hearth::detail
