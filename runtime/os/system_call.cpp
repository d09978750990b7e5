#include "os/system_call.hpp"

#include <unistd.h>

#include <cerrno>

#include "os/error.hpp"

#ifdef __x86_64__
// The instruction overwrites rcx and r11, so the flag's address waits in the red zone.
asm(R"(
  .pushsection .text
  .globl hearth_system_call, hearth_call_recheck, hearth_call_made, hearth_call_end
  .hidden hearth_call_recheck, hearth_call_made, hearth_call_end
  .type hearth_system_call, @function
  .p2align 4
hearth_system_call:
  .cfi_startproc
  movq %rdx, -8(%rsp)
  movq %rdi, %rax
  movq (%rsi), %rdi
  movq 16(%rsi), %rdx
  movq 24(%rsi), %r10
  movq 32(%rsi), %r8
  movq 40(%rsi), %r9
  movq 8(%rsi), %rsi
hearth_call_recheck:
  movq -8(%rsp), %rcx
  cmpb $0, (%rcx)
  jne 1f
  syscall
hearth_call_made:
  ret
1:
  movq $-4, %rax
  ret
  .cfi_endproc
hearth_call_end:
  .size hearth_system_call, . - hearth_system_call
  .popsection
)");
#elif defined(__aarch64__)
asm(R"(
  .pushsection .text
  .globl hearth_system_call, hearth_call_recheck, hearth_call_made, hearth_call_end
  .hidden hearth_call_recheck, hearth_call_made, hearth_call_end
  .type hearth_system_call, %function
  .p2align 4
hearth_system_call:
  .cfi_startproc
  hint 34  // bti c
  mov x8, x0
  mov x9, x2
  ldp x4, x5, [x1, #32]
  ldp x2, x3, [x1, #16]
  ldp x0, x1, [x1]
hearth_call_recheck:
  ldrb w10, [x9]
  cbnz w10, 1f
  svc #0
hearth_call_made:
  ret
1:
  mov x0, #-4
  ret
  .cfi_endproc
hearth_call_end:
  .size hearth_system_call, . - hearth_system_call
  .popsection
)");
#endif

namespace hearth::detail::os {

#if defined(__x86_64__) || defined(__aarch64__)

static_assert(EINTR == 4);

extern "C" {
[[gnu::visibility("hidden")]] extern const std::byte hearth_call_recheck;
[[gnu::visibility("hidden")]] extern const std::byte hearth_call_made;
[[gnu::visibility("hidden")]] extern const std::byte hearth_call_end;
}

std::span<const std::byte> system_call_code() noexcept {
  return {&hearth_call_recheck, &hearth_call_end};
}

std::uintptr_t recheck_point(std::uintptr_t pc) noexcept {
  const auto recheck = reinterpret_cast<std::uintptr_t>(&hearth_call_recheck);
  return pc > recheck && pc < reinterpret_cast<std::uintptr_t>(&hearth_call_made) ? recheck : pc;
}

#else  // Nothing is ever patched here.

extern "C" long hearth_system_call(long number, const long* a,
                                   const std::atomic<bool>* /*give_up*/) noexcept {
  const int callers_error = errno;
  const long result = checked(::syscall(number, a[0], a[1], a[2], a[3], a[4], a[5]));
  errno = callers_error;
  return result;
}

#endif

}  // namespace hearth::detail::os
