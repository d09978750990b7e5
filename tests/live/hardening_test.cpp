// Locked memory, shadow stacks, and system calls that a filter fails.
#include <gmock/gmock.h>
#include <linux/capability.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <ucontext.h>

#include <csignal>

#include "support/live.hpp"
#include "support/sandbox.hpp"
#include "support/sockets.hpp"

namespace hearth::test {
namespace {

using testing::HasSubstr;

class Hardened : public testing::Test {
 protected:
  void SetUp() override {
    if (sanitized() || emulated()) GTEST_SKIP() << "it needs the kernel's own system calls";
  }
};

// Locks what is mapped from now on, under a limit that binds even root.
void lock_memory(rlim_t bytes) {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, 2> none{};
  ASSERT_EQ(::syscall(SYS_capset, &header, none.data()), 0);
  const rlimit limit{bytes, bytes};
  ASSERT_EQ(::setrlimit(RLIMIT_MEMLOCK, &limit), 0);
  ASSERT_EQ(::mlockall(MCL_FUTURE), 0);
}

class LockedMemory : public Hardened {
 protected:
  static constexpr rlim_t limit = rlim_t{8} << 20U;

  void SetUp() override {
    Hardened::SetUp();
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

long has_shadow_stack(const greg_t* registers) {
  *std::bit_cast<std::uint64_t*>(registers[REG_RSI]) = 1;
  return 0;
}

// The kernel's answer is simulated, since few machines can turn one on.
TEST_F(Hardened, AShadowStackIsRefusedWithItsRemedy) {
  in_own_process([] {
    impersonate<has_shadow_stack>(SYS_arch_prctl, ArgumentIs{0, 0x5005});
    EXPECT_THAT(message_of<std::system_error>([] { return Runtime{}.workers(); }),
                HasSubstr("GLIBC_TUNABLES"));
  });
}

constexpr std::array peers_errors{EOPNOTSUPP, ENETDOWN, EPROTO, EPERM, ETIMEDOUT, ECONNABORTED};

// Gives each of those, and then a connection.
long accept_after_errors(const greg_t* registers) {
  static std::atomic<std::size_t> calls = 0;
  if (const std::size_t call = calls++; call < peers_errors.size()) return -peers_errors.at(call);
  const long fd = ::syscall(SYS_accept, registers[REG_RDI], registers[REG_RSI], registers[REG_RDX]);
  return fd < 0 ? -errno : fd;
}

TEST_F(Hardened, AServerOutlivesTheErrorsOfQueuedConnections) {
  in_own_process([] {
    impersonate<accept_after_errors>(SYS_accept4, std::nullopt);
    TcpListener listener = TcpListener::bind("127.0.0.1:0").value();
    const detail::os::Fd client = connect_plainly(listener.local_address());
    Server server;
    bool is_served = false;
    const auto handler = [&](TcpStream /*stream*/) { is_served = true, server.shutdown(); };
    EXPECT_TRUE(Runtime{{.workers = 1}}.run([&] { return server.serve(listener, handler); }));
    EXPECT_TRUE(is_served);
  });
}
#endif

TEST_F(Hardened, AnAcceptThatAlwaysFailsIsReportedAndHangsNothing) {
  in_own_process([] {
    forbid(SYS_accept4, EOPNOTSUPP);
    TcpListener listener = TcpListener::bind("127.0.0.1:0").value();
    Server server;
    const auto serve = [&] { return server.serve(listener, [](TcpStream /*stream*/) {}); };
    EXPECT_EQ(Runtime{{.workers = 1}}.run(serve).error(), std::errc::operation_not_supported);
  });
}

}  // namespace
}  // namespace hearth::test
