// usage: old_kernel PROGRAM [ARGUMENT...]
//
// Runs a program, and all that it starts, with the answers that a kernel before 6.13 gives.
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>

#include "support/sandbox.hpp"

int main(int argc, char** argv) {
  using hearth::test::ArgumentIs;
  using hearth::test::forbid;
  constexpr std::uint32_t madv_guard_install = 102;  // Linux 6.13
  constexpr std::uint32_t enter_no_iowait = 0x80;    // 6.15, alone or with IORING_ENTER_GETEVENTS
  constexpr std::uint32_t rwf_nosignal = 0x100;      // 6.18
  forbid(SYS_madvise, EINVAL, ArgumentIs{2, madv_guard_install});
  forbid(SYS_io_uring_enter, EINVAL, ArgumentIs{3, enter_no_iowait});
  forbid(SYS_io_uring_enter, EINVAL, ArgumentIs{3, enter_no_iowait | 1U});
  forbid(SYS_pwritev2, EOPNOTSUPP, ArgumentIs{5, rwf_nosignal});
  if (argc > 1 && ::madvise(nullptr, 0, madv_guard_install) != 0) ::execvp(argv[1], &argv[1]);
  std::perror("usage: old_kernel PROGRAM [ARGUMENT...]");
  return 1;
}
