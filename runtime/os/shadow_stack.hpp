// Hardware copies of the return addresses: x86's CET and Arm's GCS. A thread has one, which a
// switch of stacks leaves behind, so the first return on a fiber would fault.
#pragma once

#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>

#include "os/error.hpp"

namespace hearth::detail::os {

// Throws std::system_error if the calling thread has one, as the threads that it starts then do.
inline void refuse_shadow_stack() {
  std::uint64_t features = 0;  // a kernel without them fails the call, and leaves it so
#ifdef __x86_64__
  constexpr int arch_shstk_status = 0x5005;  // Linux 6.6; older headers lack the name
  ::syscall(SYS_arch_prctl, arch_shstk_status, &features);
#else
  constexpr int pr_get_shadow_stack_status = 74;  // Linux 6.13
  ::prctl(pr_get_shadow_stack_status, &features, 0UL, 0UL, 0UL);
#endif
  if ((features & 1U) == 0) return;
  fail(ENOTSUP,
       "fibers cannot run under a hardware shadow stack (CET or GCS); start the program without "
       "one, as by removing glibc.cpu.hwcaps=SHSTK from GLIBC_TUNABLES");
}

}  // namespace hearth::detail::os
