#ifdef __aarch64__
#include "hooks/machine.hpp"

#include <sys/syscall.h>

#include <algorithm>
#include <cstring>

#include "hooks/caller.hpp"

// A system call keeps every register but x0, and the flags too. It does not keep what SVE adds to
// the vector registers, so no call is wide.
//
// Until the depth is raised, a handler may be shown the registers. Only x16 and x30, which the stub
// has pushed, change before then. `hint 34` is `bti c`, as older assemblers know it.
asm(R"(
  .pushsection .text
  .globl hearth_entry, hearth_site_pushed, hearth_entered, hearth_leaving, hearth_left
  .hidden hearth_entry, hearth_site_pushed, hearth_entered, hearth_leaving, hearth_left

  .set .Lkept, 144
  .set .Lrecord, 224
  .set .Lflags, 240
  .set .Lsite, 256
  .set .Lframe_size, 288

  # The caller's registers are in the Frame that ends at the CFA. The return address cannot have
  # x30's column, since the caller may be a leaf, with its own still there and perhaps signed.
  .macro hearth_caller_in_frame
    .irp n, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29
      .cfi_offset \n, .Lkept + 8 * (\n - 19) - .Lframe_size
    .endr
    .cfi_offset x16, .Lrecord + 8 - .Lframe_size
    .cfi_offset x30, -8
  .endm

  # Applies `move`, which is stp or ldp, to the registers that a function need not keep.
  .macro hearth_scratch_registers move
    \move x0, x1, [sp]
    \move x2, x3, [sp, #16]
    \move x4, x5, [sp, #32]
    \move x6, x7, [sp, #48]
    \move x8, x9, [sp, #64]
    \move x10, x11, [sp, #80]
    \move x12, x13, [sp, #96]
    \move x14, x15, [sp, #112]
    \move x17, x18, [sp, #128]
  .endm

  # Likewise with st1 or ld1, at the address in x0.
  .macro hearth_vector_registers move
    \move {v0.2d-v3.2d}, [x0], #64
    \move {v4.2d-v7.2d}, [x0], #64
    \move {v8.2d-v11.2d}, [x0], #64
    \move {v12.2d-v15.2d}, [x0], #64
    \move {v16.2d-v19.2d}, [x0], #64
    \move {v20.2d-v23.2d}, [x0], #64
    \move {v24.2d-v27.2d}, [x0], #64
    \move {v28.2d-v31.2d}, [x0], #64
  .endm

  # Leaves the address of the Caller in x16, and its new depth in w30.
  .macro hearth_change_depth operation
    adrp x30, :gottprel:hearth_caller
    ldr x30, [x30, #:gottprel_lo12:hearth_caller]
    mrs x16, tpidr_el0
    add x16, x16, x30
    ldr w30, [x16]
    \operation w30, w30, #1
    str w30, [x16]
  .endm

  .type hearth_entry, %function
  .p2align 4
hearth_entry:
  .cfi_startproc
  .cfi_return_column x16
  .cfi_undefined x16
  hint 34
  str x30, [sp, #-16]!
hearth_site_pushed:
  hearth_change_depth add
hearth_entered:
  sub sp, sp, #.Lsite
  hearth_scratch_registers stp
  stp x19, x20, [sp, #.Lkept]
  stp x21, x22, [sp, #.Lkept + 16]
  stp x23, x24, [sp, #.Lkept + 32]
  stp x25, x26, [sp, #.Lkept + 48]
  stp x27, x28, [sp, #.Lkept + 64]
  ldr x0, [sp, #.Lsite]
  ldr x0, [x0, #16]
  add x0, x0, #4
  stp x29, x0, [sp, #.Lrecord]
  .cfi_def_cfa_offset .Lframe_size
  hearth_caller_in_frame
  add x29, sp, #.Lrecord
  mrs x0, nzcv
  mrs x1, fpsr
  stp x0, x1, [sp, #.Lflags]
  sub sp, sp, #512
  .cfi_adjust_cfa_offset 512
  mov x0, sp
  hearth_vector_registers st1                         // after which x0 points to the Frame
  bl hearth_trap
  mov x0, sp
  hearth_vector_registers ld1
  mov sp, x0
  .cfi_adjust_cfa_offset -512
  ldp x0, x1, [sp, #.Lflags]
  msr nzcv, x0
  msr fpsr, x1
  ldr x29, [sp, #.Lrecord]
  hearth_scratch_registers ldp
  hearth_change_depth sub
hearth_leaving:
  cbnz w30, 1f
  ldrb w30, [x16, #8]
  cbz w30, 1f
  strb wzr, [x16, #8]
  mov x0, #2
  add x1, x16, #16
  mov x2, #0
  mov x3, #8
  mov x8, #135
  svc #0
  hearth_scratch_registers ldp
1:
  ldp x30, x16, [sp, #.Lsite]
  add sp, sp, #.Lsite + 16
hearth_left:
  .cfi_undefined x16
  br x16
  .cfi_endproc
  .size hearth_entry, . - hearth_entry

  .globl hearth_resume_context, hearth_own_code_end, hearth_call_beneath
  .hidden hearth_own_code_end
hearth_resume_context:
  hint 34
  sub sp, x0, #128
  mov x8, #139
  svc #0
hearth_own_code_end:

  # gdb accepts a caller on another stack only from a signal's frame.
  .type hearth_call_beneath, %function
hearth_call_beneath:
  .cfi_startproc
  .cfi_signal_frame
  .cfi_return_column x16
  .cfi_undefined x16
  hint 34
  stp x19, x30, [sp, #-16]!
  mov x19, x2
  .cfi_remember_state
  # DW_CFA_def_cfa_expression: the end of the Frame whose address is where x19 points.
  .cfi_escape 0x0f, 6, 0x83, 0, 0x06, 0x23, 0x80 | (.Lframe_size & 0x7f), .Lframe_size >> 7
  hearth_caller_in_frame
  blr x1
  ldp x19, x30, [sp], #16
  .cfi_restore_state
  ret
  .cfi_endproc
  .size hearth_call_beneath, . - hearth_call_beneath

  # It is never called. A backtrace that is led here shows its name, and ends.
  .globl hearth_thread_is_running_on_a_worker
  .type hearth_thread_is_running_on_a_worker, %function
hearth_thread_is_running_on_a_worker:
  .cfi_startproc
  .cfi_undefined x30
  brk #0
  .cfi_endproc
  .size hearth_thread_is_running_on_a_worker, . - hearth_thread_is_running_on_a_worker
  .popsection
)");

namespace hearth::detail {

static_assert(offsetof(Frame, number) == 64 && offsetof(Frame, x19_to_x29) == 144);
static_assert(offsetof(Frame, site) == 256 && sizeof(Frame) == 288);
static_assert(offsetof(Site, original) == 16);
static_assert(offsetof(Caller, depth) == 0 && offsetof(Caller, deferral) == 8);
static_assert(offsetof(Deferral, is_active) == 0 && offsetof(Deferral, mask) == 8);
static_assert(SYS_rt_sigprocmask == 135 && SIG_SETMASK == 2 && SYS_rt_sigreturn == 139);
static_assert(sizeof(siginfo_t) == 128);

extern "C" {
[[gnu::visibility("hidden")]] void hearth_site_pushed();
[[gnu::visibility("hidden")]] void hearth_entered();
[[gnu::visibility("hidden")]] void hearth_leaving();
[[gnu::visibility("hidden")]] void hearth_left();
}

namespace {

// Of a stub's push, and of the entry's first.
constexpr std::size_t push_bytes = sizeof Frame::x16_and_x30;

std::uintptr_t address_of(void (*code)()) noexcept {
  return reinterpret_cast<std::uintptr_t>(code);
}

template <class T>
const T& pointed_to_by(std::uintptr_t value) noexcept {
  return *reinterpret_cast<const T*>(value);  // NOLINT(performance-no-int-to-ptr)
}

// Does what is left of hearth_entry(), for a context that has lowered the depth already.
void finish_leaving(mcontext_t& state) noexcept {
  if (state.pc < address_of(hearth_leaving) || state.pc > address_of(hearth_left)) return;
  if (state.pc != address_of(hearth_left)) {
    const auto& frame = pointed_to_by<Frame>(state.sp);
    std::memcpy(state.regs, frame.arguments.data(), sizeof frame.arguments);
    state.regs[8] = static_cast<std::uintptr_t>(frame.number);
    state.regs[16] = frame.resume;
    state.regs[30] = reinterpret_cast<std::uintptr_t>(frame.site);
    state.sp += offsetof(Frame, x16_and_x30);
  }
  state.pc = state.regs[16];
}

// As origin_of(), but it knows the beginning of hearth_entry() too.
std::optional<Origin> origin_in(const mcontext_t& state) noexcept {
  if (state.pc < address_of(hearth_entry) || state.pc >= address_of(hearth_entered))
    return origin_of(state.pc);
  if (state.pc < address_of(hearth_site_pushed))
    return Origin{pointed_to_by<Site>(state.regs[30]).original, push_bytes};
  return Origin{pointed_to_by<const Site*>(state.sp)->original, 2 * push_bytes};
}

// Where a context has the record that says how far it runs on past its own end, if it does.
std::optional<std::size_t> find_extra_record(const ucontext_t& context) noexcept {
  const auto* bytes = reinterpret_cast<const std::byte*>(&context);
  _aarch64_ctx head{};
  for (std::size_t at = offsetof(ucontext_t, uc_mcontext.__reserved);; at += head.size) {
    std::memcpy(&head, bytes + at, sizeof head);
    if (head.magic == EXTRA_MAGIC) return at;
    if (head.magic == 0) return std::nullopt;
  }
}

}  // namespace

std::uintptr_t program_counter(const ucontext_t& context) noexcept {
  return context.uc_mcontext.pc;
}

void set_program_counter(ucontext_t& context, std::uintptr_t pc) noexcept {
  context.uc_mcontext.pc = pc;
}

Disguise disguise(ucontext_t& context) noexcept {
  mcontext_t& state = context.uc_mcontext;
  finish_leaving(state);
  const std::optional<Origin> origin = origin_in(state);
  if (!origin) return {};
  const Disguise worn{.shown_pc = origin->pc,
                      .real = {state.pc, state.sp, state.regs[16], state.regs[30]}};
  state.pc = origin->pc;
  if (origin->pushed != 0) {
    state.sp += origin->pushed;
    const auto [x16, x30] = pointed_to_by<std::array<std::uintptr_t, 2>>(state.sp - push_bytes);
    state.regs[16] = x16;
    state.regs[30] = x30;
  }
  return worn;
}

// A context that was never disguised keeps whatever the handler has done to its registers.
void undo_disguise(ucontext_t& context, const Disguise& worn) noexcept {
  mcontext_t& state = context.uc_mcontext;
  if (worn.shown_pc == 0 || state.pc != worn.shown_pc) return;
  state.pc = worn.real[0];
  state.sp = worn.real[1];
  state.regs[16] = worn.real[2];
  state.regs[30] = worn.real[3];
}

// Long SVE registers do not fit in a ucontext. They then follow it, and a record holds their
// address, which sigreturn checks.
ucontext_t* copy_context(const ucontext_t& context, std::span<std::byte> room) noexcept {
  constexpr std::size_t context_at = sizeof(siginfo_t);  // which sigreturn expects before it
  const auto* bytes = reinterpret_cast<const std::byte*>(&context);
  const std::optional<std::size_t> extra_at = find_extra_record(context);
  extra_context extra{};
  if (extra_at) std::memcpy(&extra, bytes + *extra_at, sizeof extra);
  const std::size_t data_at = extra_at ? extra.datap - reinterpret_cast<std::uintptr_t>(bytes) : 0;
  const std::size_t size = std::max(sizeof context, data_at + extra.size);
  if (context_at + size > room.size()) return nullptr;
  std::byte* copy = &room[context_at];
  std::memcpy(copy, bytes, size);
  extra.datap = reinterpret_cast<std::uintptr_t>(copy + data_at);
  if (extra_at) std::memcpy(copy + *extra_at, &extra, sizeof extra);
  return reinterpret_cast<ucontext_t*>(copy);
}

}  // namespace hearth::detail
#endif
