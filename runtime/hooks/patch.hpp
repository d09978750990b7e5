// Redirects the process's own system call instructions to an entry point.
//
// glibc's locks and waits cannot be reached by name, but each ends in such an instruction. Every
// one gets a stub, which jumps to the entry with the address of a Site. The entry is not called,
// and leaves by a jump to one of the Site's two addresses, with the registers as it found them.
//
//   x86-64   The Site is in rcx. The stack has not been touched, so the red zone is live. Every
//            register but rcx and r11 is as it was at the instruction, and so are the flags.
//   aarch64  The Site is in x30. The stub has pushed x16 and x30, and both ways out pop them.
//
// Code that is loaded later, or that has no unwind tables, is not redirected. Nor is rt_sigreturn,
// since unwinders recognise a signal's frame by its bytes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>

namespace hearth::detail {

// Assembly reads the members by their offsets.
struct Site {
  std::uintptr_t to_kernel;    // jump here to make the system call as it was written
  std::uintptr_t past_kernel;  // jump here, with the result in its register, to go on without it
  std::uintptr_t original;     // the address that the instruction had
  std::uintptr_t is_wide;  // x86: nonzero if its function uses x87, MMX, AVX or AVX-512 registers
};

using Code = std::span<const std::byte>;

// Call it once, while the process has one thread. `entry` is entered before this returns. `spared`
// is hearth's own code, which is left alone. Returns why it could not, as a clause for the user;
// nothing has then been changed.
std::optional<std::string> patch_system_calls(void (*entry)(), std::span<const Code> spared);

struct Origin {
  std::uintptr_t pc;   // to be looked at, and not resumed at: the instruction may be gone
  std::size_t pushed;  // by how many bytes the stub has lowered the stack pointer; 0 on x86
};

// If `pc` is in a stub, this is what an unwinder or glibc's cancellation handler should see
// instead. It is at or before `original` until the call has been made, and past it afterwards.
// A signal handler may call this.
std::optional<Origin> origin_of(std::uintptr_t pc) noexcept;

}  // namespace hearth::detail
