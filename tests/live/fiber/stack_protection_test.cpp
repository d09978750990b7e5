// Fibers' stacks in a process with locked memory, or with a shadow stack.
#include <gmock/gmock.h>
#include <linux/capability.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include <csignal>

#include "support/impersonate.hpp"

namespace hearth::test {
namespace {

using testing::HasSubstr;

// Locks what is mapped from now on, under a limit that binds even root.
void lock_memory(rlim_t bytes) {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, 2> none{};
  ASSERT_EQ(::syscall(SYS_capset, &header, none.data()), 0);
  const rlimit limit{bytes, bytes};
  ASSERT_EQ(::setrlimit(RLIMIT_MEMLOCK, &limit), 0);
  ASSERT_EQ(::mlockall(MCL_FUTURE), 0);
}

class LockedMemory : public OnTheRealKernel {
 protected:
  static constexpr rlim_t limit = rlim_t{8} << 20U;

  void SetUp() override {
    OnTheRealKernel::SetUp();
    rlimit allowed{};
    ::getrlimit(RLIMIT_MEMLOCK, &allowed);
    if (allowed.rlim_max < limit) GTEST_SKIP() << "`ulimit -l` is too low";
  }
};

TEST_F(LockedMemory, FibersWorkUpToItsLimitWhichTheErrorNames) {
  in_own_process([] {
    Runtime runtime{{.workers = 1, .io = IoBackend::epoll}};
    runtime.run([] {
      lock_memory(limit);
      const auto burst = [](int count) {
        Scope scope;
        for (int i = 0; i < count; ++i) scope.spawn([] { this_fiber::sleep_for(1ms); });
        scope.join();
        return count;
      };
      EXPECT_EQ(burst(10), 10);
      const auto too_large = [] {
        return spawn({.stack_size = 2 * limit}, [] { return 0; }).join();
      };
      EXPECT_THAT(message_of<std::system_error>(too_large), HasSubstr("ulimit -l"));
      EXPECT_EQ(burst(10), 10);
    });
  });
}

TEST_F(LockedMemory, StacksAreStillGuarded) {
  const auto overflow = [] {
    Runtime runtime{{.workers = 1, .io = IoBackend::epoll, .report_stack_overflow = true}};
    runtime.run([] {
      lock_memory(limit);
      spawn({.name = "deep", .stack_size = 1U << 16U}, [] {
        for (auto* at = static_cast<volatile char*>(__builtin_frame_address(0));; at -= 1024)
          static_cast<void>(*at);
      }).join();
    });
  };
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(overflow(), testing::KilledBySignal(SIGSEGV), "deep");
}

#ifdef __x86_64__

using ShadowStacks = OnTheRealKernel;

long has_shadow_stack(const greg_t* registers) {
  *std::bit_cast<std::uint64_t*>(registers[REG_RSI]) = 1;
  return 0;
}

// The kernel's answer is simulated, since few machines can turn one on.
TEST_F(ShadowStacks, AreRefusedWithTheirRemedy) {
  in_own_process([] {
    impersonate<has_shadow_stack>(SYS_arch_prctl, ArgumentIs{0, 0x5005});
    EXPECT_THAT(message_of<std::system_error>([] { return Runtime{}.workers(); }),
                HasSubstr("GLIBC_TUNABLES"));
  });
}

#endif

}  // namespace
}  // namespace hearth::test
