// Answering a system call in the kernel's place.
#pragma once

#include <ucontext.h>

#include <csignal>

#include "support/live.hpp"
#include "support/sandbox.hpp"

namespace hearth::test {

class OnTheRealKernel : public testing::Test {
 protected:
  void SetUp() override {
    if (sanitized() || emulated()) GTEST_SKIP() << "it needs the kernel's own system calls";
  }
};

#ifdef __x86_64__
// From now on `answer` stands in for this process's calls of `number`, given their registers.
template <long (*answer)(const greg_t*)>
void impersonate(long number, std::optional<ArgumentIs> only) {
  struct sigaction action{};
  action.sa_flags = SA_SIGINFO;
  action.sa_sigaction = [](int /*number*/, siginfo_t* /*info*/, void* context) {
    greg_t* registers = static_cast<ucontext_t*>(context)->uc_mcontext.gregs;
    registers[REG_RAX] = answer(registers);
  };
  ::sigaction(SIGSYS, &action, nullptr);
  filter(number, SECCOMP_RET_TRAP, only);
}
#endif

}  // namespace hearth::test
