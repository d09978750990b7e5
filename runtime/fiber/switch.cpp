#include "fiber/switch.hpp"

#include <pthread.h>

#if defined(__x86_64__)
// jump_fcontext leaves by an indirect jump, so a call to it leaves an entry behind on the
// processor's return predictor, and every return after a switch is mispredicted. Entering it by a
// jump, and returning from here, keeps calls and returns paired.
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
  jmp jump_fcontext@PLT
  .cfi_adjust_cfa_offset -8
  nop
1:
  ret
  .cfi_endproc
  .size hearth_jump, . - hearth_jump
  .popsection
)");
#endif

namespace hearth::detail {

Switcher::Switcher() noexcept
    : exceptions_{reinterpret_cast<Exceptions*>(abi::__cxa_get_globals())},
      sanitized_{sanitizers::has_asan() || sanitizers::has_tsan()} {
  if (sanitizers::has_tsan()) home_.tsan_fiber = __tsan_get_current_fiber();
  pthread_attr_t attributes;
  if (sanitizers::has_asan() && ::pthread_getattr_np(::pthread_self(), &attributes) == 0) {
    void* low = nullptr;
    ::pthread_attr_getstack(&attributes, &low, &home_.bytes);
    ::pthread_attr_destroy(&attributes);
    home_.low = static_cast<std::byte*>(low);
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
  const Transfer back = boost::context::detail::jump_fcontext(to, message);
  if (sanitizers::has_asan()) __sanitizer_finish_switch_fiber(fake_stack, nullptr, nullptr);
  return back;
}

}  // namespace hearth::detail
