#ifdef __x86_64__
#include "hooks/machine.hpp"

#include <sys/syscall.h>

#include <cstring>

#include "hooks/caller.hpp"

// A system call keeps every register but rax, rcx and r11, and leaves the red zone alone.
asm(R"(
  .pushsection .text
  .globl hearth_entry, hearth_entered, hearth_leaving, hearth_left, hearth_call_beneath
  .hidden hearth_entry, hearth_entered, hearth_leaving, hearth_left

  .set .Lsite, 56
  .set .Lresume, 64
  .set .Lstack_pointer, 72
  .set .Lreturn_address, 80
  .set .Lkept, 88
  .set .Lvectors, 144
  .set .Lframe_size, .Lvectors + 256

  # DW_CFA_expression: register number `saved` is at `offset` from where `base` points, after as
  # many loads as `base` has DW_OP_deref.
  .macro hearth_saved_at saved, offset, size, base:vararg
    .cfi_escape 0x10, \saved, \size + 2, \base, 0x23, \offset
  .endm

  # The caller's registers are in the Frame that the expression `base`, of `size` bytes, gives.
  .macro hearth_caller_in_frame size, base:vararg
    .cfi_escape 0x0f, \size + 3, \base, 0x23, .Lstack_pointer, 0x06
    hearth_saved_at 16, .Lreturn_address, \size, \base
    hearth_saved_at 3, .Lkept, \size, \base
    hearth_saved_at 6, .Lkept+8, \size, \base
    hearth_saved_at 12, .Lkept+16, \size, \base
    hearth_saved_at 13, .Lkept+24, \size, \base
    hearth_saved_at 14, .Lkept+32, \size, \base
  .endm

  .type hearth_entry, @function
  .p2align 4
hearth_entry:
  .cfi_startproc
  .cfi_undefined rip
  movq hearth_caller@gottpoff(%rip), %r11
  incl %fs:(%r11)
hearth_entered:
  movq %rsp, %r11
  subq $128 + .Lframe_size, %rsp
  andq $-16, %rsp
  .set .Lat, 0
  .irp name, rax, rdi, rsi, rdx, r10, r8, r9, rcx, rcx, r11
    movq %\name, .Lat(%rsp)
    .set .Lat, .Lat + 8
  .endr
  movq 16(%rcx), %r11
  addq $2, %r11
  .irp name, r11, rbx, rbp, r12, r13, r14, r15
    movq %\name, .Lat(%rsp)
    .set .Lat, .Lat + 8
  .endr
  hearth_caller_in_frame 2, 0x77, 0                   # from rsp
  .cfi_escape 0x10, 15, 3, 0x77, 0x80, 0x01           # r15, whose offset takes two bytes
  .irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
    movaps %xmm\n, .Lvectors + 16 * \n(%rsp)
  .endr
  movq %rsp, %rdi
  cmpq $0, 24(%rcx)
  jne 3f
  call hearth_trap
1:
  .irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
    movaps .Lvectors + 16 * \n(%rsp), %xmm\n
  .endr
  movq hearth_caller@gottpoff(%rip), %r11
  decl %fs:(%r11)
hearth_leaving:
  jnz 2f
  cmpb $0, %fs:8(%r11)
  je 2f
  movb $0, %fs:8(%r11)
  movq %fs:0, %rsi
  leaq 16(%rsi, %r11), %rsi
  movl $2, %edi
  xorl %edx, %edx
  movl $8, %r10d
  movl $14, %eax
  syscall
2:
  .set .Lat, 0
  .irp name, rax, rdi, rsi, rdx, r10, r8, r9, rcx, r11
    movq .Lat(%rsp), %\name
    .set .Lat, .Lat + 8
  .endr
  movq .Lstack_pointer(%rsp), %rsp
hearth_left:
  .cfi_remember_state
  .cfi_undefined rip
  jmp *%r11
  .cfi_restore_state
3:
  call hearth_trap_wide
  jmp 1b
  .cfi_endproc
  .size hearth_entry, . - hearth_entry

  .globl hearth_resume_context, hearth_own_code_end
  .hidden hearth_own_code_end
  .type hearth_resume_context, @function
hearth_resume_context:
  movq %rdi, %rsp
  movl $15, %eax
  syscall
hearth_own_code_end:

  # gdb accepts a caller on another stack only from a signal's frame.
  .type hearth_call_beneath, @function
hearth_call_beneath:
  .cfi_startproc
  .cfi_signal_frame
  pushq %rbx
  movq %rdx, %rbx
  hearth_caller_in_frame 3, 0x73, 0, 0x06             # from where rbx points
  .cfi_escape 0x10, 15, 6, 0x73, 0, 0x06, 0x23, 0x80, 0x01
  call *%rsi
  popq %rbx
  ret
  .cfi_endproc
  .size hearth_call_beneath, . - hearth_call_beneath

  # It is never called. A backtrace that is led here shows its name, and ends.
  .globl hearth_thread_is_running_on_a_worker
  .type hearth_thread_is_running_on_a_worker, @function
hearth_thread_is_running_on_a_worker:
  .cfi_startproc
  .cfi_undefined rip
  ud2
  .cfi_endproc
  .size hearth_thread_is_running_on_a_worker, . - hearth_thread_is_running_on_a_worker
  .popsection
)");

namespace hearth::detail {

static_assert(sizeof(Frame) == 144 && offsetof(Frame, site) == 56);
static_assert(offsetof(Site, original) == 16 && offsetof(Site, is_wide) == 24);
static_assert(offsetof(Caller, depth) == 0 && offsetof(Caller, deferral) == 8);
static_assert(offsetof(Deferral, is_active) == 0 && offsetof(Deferral, mask) == 8);
static_assert(SYS_rt_sigprocmask == 14 && SIG_SETMASK == 2 && SYS_rt_sigreturn == 15);

extern "C" {
[[gnu::visibility("hidden")]] void hearth_entered();
[[gnu::visibility("hidden")]] void hearth_leaving();
[[gnu::visibility("hidden")]] void hearth_left();

// For a call in a function that may keep values in more than the SSE registers.
[[gnu::used, gnu::visibility("hidden"), gnu::target("xsave,general-regs-only")]] void
hearth_trap_wide(Frame& frame) noexcept {
  constexpr std::uint64_t up_to_avx512 = 0xE7;
  constexpr std::size_t header = 64;  // words, from which eight must be clear
  // NOLINTNEXTLINE(*-avoid-c-arrays): nothing may be called before they are saved
  alignas(64) volatile std::uint64_t state[2688 / sizeof(std::uint64_t)];
  for (std::size_t word = header; word < header + 8; ++word) state[word] = 0;
  asm volatile("xsave64 (%0)" ::"r"(state), "a"(up_to_avx512), "d"(0) : "memory");
  hearth_trap(frame);
  asm volatile("xrstor64 (%0)" ::"r"(state), "a"(up_to_avx512), "d"(0) : "memory");
}
}

namespace {

std::uintptr_t address_of(void (*code)()) noexcept {
  return reinterpret_cast<std::uintptr_t>(code);
}

template <class T>
const T& pointed_to_by(greg_t value) noexcept {
  return *reinterpret_cast<const T*>(value);  // NOLINT(performance-no-int-to-ptr)
}

// Does what is left of hearth_entry(), for a context that has lowered the depth already.
void finish_leaving(ucontext_t& context) noexcept {
  greg_t* registers = context.uc_mcontext.gregs;
  const std::uintptr_t pc = program_counter(context);
  if (pc < address_of(hearth_leaving) || pc > address_of(hearth_left)) return;
  if (pc != address_of(hearth_left)) {
    const auto& frame = pointed_to_by<Frame>(registers[REG_RSP]);
    constexpr std::array holders{REG_RDI, REG_RSI, REG_RDX, REG_R10, REG_R8, REG_R9};
    for (std::size_t i = 0; i < holders.size(); ++i) registers[holders[i]] = frame.arguments[i];
    registers[REG_RAX] = frame.number;
    registers[REG_RCX] = reinterpret_cast<greg_t>(frame.site);
    registers[REG_R11] = static_cast<greg_t>(frame.resume);
    registers[REG_RSP] = static_cast<greg_t>(frame.stack_pointer);
  }
  registers[REG_RIP] = registers[REG_R11];
}

}  // namespace

std::uintptr_t program_counter(const ucontext_t& context) noexcept {
  return static_cast<std::uintptr_t>(context.uc_mcontext.gregs[REG_RIP]);
}

void set_program_counter(ucontext_t& context, std::uintptr_t pc) noexcept {
  context.uc_mcontext.gregs[REG_RIP] = static_cast<greg_t>(pc);
}

Disguise disguise(ucontext_t& context) noexcept {
  finish_leaving(context);
  const std::uintptr_t pc = program_counter(context);
  Disguise worn{.shown_pc = pc, .real = {pc}};
  if (pc >= address_of(hearth_entry) && pc < address_of(hearth_entered)) {
    worn.shown_pc = pointed_to_by<Site>(context.uc_mcontext.gregs[REG_RCX]).original;
  } else if (const std::optional<Origin> origin = origin_of(pc)) {
    worn.shown_pc = origin->pc;
  }
  set_program_counter(context, worn.shown_pc);
  return worn;
}

void undo_disguise(ucontext_t& context, const Disguise& worn) noexcept {
  if (program_counter(context) == worn.shown_pc) set_program_counter(context, worn.real[0]);
}

// The kernel's ucontext ends with one word of the mask, and points to the floating-point state,
// whose size lies in its last bytes but for the extensions.
ucontext_t* copy_context(const ucontext_t& context, std::span<std::byte> room) noexcept {
  constexpr std::size_t context_at = 64;  // sigreturn expects a return address before it
  constexpr std::size_t state_at = 2048;
  static_assert(context_at + sizeof context <= state_at);
  const auto* state = reinterpret_cast<const std::byte*>(context.uc_mcontext.fpregs);
  _fpx_sw_bytes extensions{};
  std::memcpy(&extensions, state + sizeof(_libc_fpstate) - sizeof extensions, sizeof extensions);
  const std::size_t size =
      extensions.magic1 == FP_XSTATE_MAGIC1 ? extensions.extended_size : sizeof(_libc_fpstate);
  if (state_at + size > room.size()) return nullptr;
  auto* copy = reinterpret_cast<ucontext_t*>(&room[context_at]);
  std::memcpy(static_cast<void*>(copy), &context, offsetof(ucontext_t, uc_sigmask));
  std::memcpy(&room[state_at], state, size);
  copy->uc_mcontext.fpregs = reinterpret_cast<fpregset_t>(&room[state_at]);
  return copy;
}

}  // namespace hearth::detail
#endif
