#include "fiber/switch.hpp"

#include <pthread.h>

#ifdef __x86_64__
// jump_fcontext leaves by an indirect jump, so a call to it leaves an entry behind on the
// processor's return predictor, and every return after a switch is mispredicted. Entering it by a
// jump, and returning from here, keeps calls and returns paired. Its address is an argument, since
// its symbol differs between versions of Boost.
asm(R"(
  .pushsection .text
  .globl hearth_jump
  .hidden hearth_jump
  .type hearth_jump, @function
  .p2align 4
hearth_jump:
  .cfi_startproc
  leaq 1f(%rip), %rax
  pushq %rax
  .cfi_adjust_cfa_offset 8
  jmp *%rdx
  .cfi_adjust_cfa_offset -8
  nop
  .globl hearth_resume
  .hidden hearth_resume
hearth_resume:
1:
  ret
  .cfi_endproc
  .size hearth_jump, . - hearth_jump

  .globl hearth_call
  .type hearth_call, @function
  .p2align 4
hearth_call:
  .cfi_startproc
  pushq %rbp
  .cfi_adjust_cfa_offset 8
  .cfi_offset %rbp, -16
  movq %rsp, %rbp
  .cfi_def_cfa_register %rbp
  movq %rdx, %rsp
  call *%rsi
  leave
  .cfi_def_cfa %rsp, 8
  ret
  .cfi_endproc
  .size hearth_call, . - hearth_call
  .popsection
)");
#elif defined(__aarch64__)
asm(R"(
  .pushsection .text
  .globl hearth_call
  .type hearth_call, %function
  .p2align 4
hearth_call:
  .cfi_startproc
  hint 34  // bti c
  stp x29, x30, [sp, #-16]!
  .cfi_def_cfa_offset 16
  .cfi_offset x29, -16
  .cfi_offset x30, -8
  mov x29, sp
  .cfi_def_cfa_register x29
  mov sp, x2
  blr x1
  mov sp, x29
  ldp x29, x30, [sp], #16
  .cfi_def_cfa sp, 0
  .cfi_restore x29
  .cfi_restore x30
  ret
  .cfi_endproc
  .size hearth_call, . - hearth_call
  .popsection
)");
#else
extern "C" void* hearth_call(void*, void* (*)(void*), void*) { __builtin_trap(); }  // never chosen
#endif

#ifdef _LIBCPPABI_VERSION  // which has this function of the ABI, but does not declare it
// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
namespace __cxxabiv1 {
extern "C" struct __cxa_eh_globals* __cxa_get_globals();
}  // namespace __cxxabiv1
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)
#endif

namespace hearth::detail {

// Never inlined, for the reason given at Worker::current().
[[gnu::noinline]] Exceptions& Exceptions::of_this_thread() noexcept {
  asm volatile("");
  return *reinterpret_cast<Exceptions*>(abi::__cxa_get_globals());
}

Switcher::Switcher() noexcept
    : exceptions_{&Exceptions::of_this_thread()},
      sanitized_{sanitizers::has_asan() || sanitizers::has_tsan()} {
  if (sanitizers::has_tsan()) thread_stack_.tsan_fiber = __tsan_get_current_fiber();
  pthread_attr_t attributes;
  if (sanitizers::has_asan() && ::pthread_getattr_np(::pthread_self(), &attributes) == 0) {
    void* low = nullptr;
    ::pthread_attr_getstack(&attributes, &low, &thread_stack_.bytes);
    ::pthread_attr_destroy(&attributes);
    thread_stack_.low = static_cast<std::byte*>(low);
  }
}

// Uninstrumented, since a final switch frees the fake stack that would hold these locals.
[[gnu::no_sanitize_address]] Transfer Switcher::sanitized_jump(SavedContext to, const Stack& stack,
                                                               void* message, bool final) noexcept {
  void* fake_stack = nullptr;
  if (sanitizers::has_asan()) {
    __sanitizer_start_switch_fiber(final ? nullptr : &fake_stack, stack.low, stack.bytes);
  } else {
    __tsan_switch_to_fiber(stack.tsan_fiber, 0);
  }
  const Transfer back = hearth_jump(to, message);
  if (sanitizers::has_asan()) __sanitizer_finish_switch_fiber(fake_stack, nullptr, nullptr);
  return back;
}

namespace {

struct SanitizedCall {
  const Stack& from;
  void* message;
  void* (*entry)(void*);
};

// ThreadSanitizer counts frames for each fiber, so only this function's caller tells it of
// switches.
[[gnu::no_sanitize_address]] void* enter_sanitized(void* argument) noexcept {
  const auto& call = *static_cast<SanitizedCall*>(argument);
  Switcher::arrive();
  void* back = call.entry(call.message);
  if (sanitizers::has_asan())
    __sanitizer_start_switch_fiber(nullptr, call.from.low, call.from.bytes);
  return back;
}

}  // namespace

[[gnu::no_sanitize_address]] void* Switcher::sanitized_call(Stack& to, const Stack& from,
                                                            void* message,
                                                            void* (*entry)(void*)) noexcept {
  SanitizedCall call{from, message, entry};
  void* fake_stack = nullptr;
  if (sanitizers::has_asan()) {
    __sanitizer_start_switch_fiber(&fake_stack, to.low, to.bytes);
  } else {
    to.tsan_fiber = __tsan_create_fiber(0);
    __tsan_switch_to_fiber(to.tsan_fiber, 0);
  }
  void* back = hearth_call(&call, &enter_sanitized, to.low + to.bytes);
  if (sanitizers::has_asan()) {
    __sanitizer_finish_switch_fiber(fake_stack, nullptr, nullptr);
  } else {
    __tsan_switch_to_fiber(from.tsan_fiber, 0);
    __tsan_destroy_fiber(to.tsan_fiber);
  }
  return back;
}

}  // namespace hearth::detail
