// What a restricted, forked or crashing process sees.
#include <gmock/gmock.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <fstream>
#include <functional>
#include <thread>

#include "os/fork_detector.hpp"
#include "support/live.hpp"
#include "support/sandbox.hpp"
#include "support/sockets.hpp"

namespace hearth::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;

void expect_working_io(Runtime& runtime) {
  Connection connection;
  auto reader = runtime.spawn([&] { return read_text(connection.far); });
  runtime.run([&] {
    this_fiber::sleep_for(1ms).value();
    connection.near.write_all(bytes("hello")).value();
  });
  EXPECT_EQ(reader.join(), "hello");
}

class WithoutUring : public testing::TestWithParam<int> {};
INSTANTIATE_TEST_SUITE_P(, WithoutUring, testing::Values(EPERM, ENOSYS, ENOMEM));

TEST_P(WithoutUring, TheRuntimeFallsBackToEpollAndSaysWhy) {
  if (emulated()) GTEST_SKIP() << "qemu-user has no seccomp";
  in_own_process([] {
    forbid(SYS_io_uring_setup, GetParam());
    if (GetParam() == ENOSYS) forbid(SYS_epoll_pwait2, ENOSYS);  // an old kernel lacks both
    Runtime runtime{Options{.workers = 2}};
    EXPECT_EQ(runtime.io_backend(), IoBackend::epoll);
    EXPECT_THAT(runtime.describe(), HasSubstr(std::generic_category().message(GetParam())));
    expect_working_io(runtime);
    std::array<std::byte, 4> magic{};
    EXPECT_EQ(runtime.run([&] { return File::open("/proc/self/exe").value().read_at(0, magic); }),
              4U);
    EXPECT_THAT(
        message_of<std::system_error>([] { const Runtime r{Options{.io = IoBackend::uring}}; }),
        AllOf(HasSubstr("Options::io"), HasSubstr("choose epoll")));
  });
}

TEST(Restricted, ASmallerRingIsTriedBeforeEpoll) {
  if (Runtime{}.io_backend() != IoBackend::uring) GTEST_SKIP() << "no io_uring here";
  in_own_process([] {
    forbid(SYS_io_uring_setup, ENOMEM, ArgumentIs{0, 256});
    Runtime runtime{Options{.workers = 1}};
    EXPECT_EQ(runtime.io_backend(), IoBackend::uring);
    // More requests at once than either of the ring's queues holds.
    std::vector<Connection> connections(300);
    runtime.run([&] {
      Scope scope;
      for (Connection& c : connections) scope.spawn([&c] { EXPECT_EQ(read_text(c.far), "x"); });
      this_fiber::sleep_for(2ms);
      std::jthread{[&] {
        for (Connection& c : connections) c.near.write_all(bytes("x"));
      }}.join();
      scope.join();
    });
  });
}

TEST(Restricted, ARefusedPinLeavesAWorkingRuntime) {
  if (emulated()) GTEST_SKIP() << "qemu-user has no seccomp";
  in_own_process([] {
    forbid(SYS_sched_setaffinity, EPERM);
    Runtime runtime;
    EXPECT_THAT(runtime.describe(), HasSubstr("unpinned"));
    expect_working_io(runtime);
  });
}

TEST(Restricted, OnlyTheCpusInTheAffinityMaskAreUsed) {
  if (detail::sanitizers::has_tsan() || emulated()) {
    GTEST_SKIP() << "its own thread widens the process's mask";
  }
  in_own_process([] {
    const int cpu = ::sched_getcpu();
    cpu_set_t mask;
    CPU_ZERO(&mask);
    CPU_SET(static_cast<unsigned>(cpu), &mask);
    ::sched_setaffinity(0, sizeof mask, &mask);
    Runtime runtime;
    EXPECT_EQ(runtime.workers(), 1U);
    EXPECT_EQ(runtime.run(::sched_getcpu), cpu);
  });
}

TEST(Restricted, AFiberThatCannotGetAStackFailsAndTheRuntimeCarriesOn) {
  if (!can_limit_address_space()) GTEST_SKIP() << "the address space cannot be limited";
  in_own_process([] {
    Runtime runtime{Options{.workers = 1}};
    const rlimit limit{.rlim_cur = 900 << 20, .rlim_max = 900 << 20};
    ::setrlimit(RLIMIT_AS, &limit);
    const auto too_large = [] { spawn({.stack_size = 1 << 30}, [] {}).join(); };
    EXPECT_THAT(message_of<std::system_error>([&] { runtime.run(too_large); }),
                HasSubstr("ulimit -v"));
    expect_working_io(runtime);
  });
}

TEST(Restricted, AConnectionThatCannotGetAStackFailsAlone) {
  if (!can_limit_address_space()) GTEST_SKIP() << "the address space cannot be limited";
  in_own_process([] {
    Runtime runtime{Options{.workers = 1}};
    TcpListener listener = TcpListener::bind("127.0.0.1:0").value();
    std::atomic<int> reports = 0;
    Server server{{.spawn = {.stack_size = 1 << 30},
                   .on_error = [&](const std::exception_ptr& /*error*/) { ++reports; }}};
    const rlimit limit{.rlim_cur = 900 << 20, .rlim_max = 900 << 20};
    ::setrlimit(RLIMIT_AS, &limit);
    auto serving =
        runtime.spawn([&] { return server.serve(listener, [](TcpStream /*stream*/) {}); });
    for (int i = 0; i < 3; ++i) {
      TcpStream client = TcpStream::connect(listener.local_address()).value();
      EXPECT_EQ(read_text(client), "");
    }
    server.shutdown();
    EXPECT_TRUE(serving.join());
    EXPECT_EQ(reports, 3);
  });
}

bool succeeds_in_child(const std::function<bool()>& work) {
  const pid_t child = ::fork();
  if (child == 0) std::_Exit(work() ? 0 : 1);
  int status = -1;
  ::waitpid(child, &status, 0);
  return status == 0;
}

TEST(Forking, AChildsSignalDoesNotReachItsParent) {
  GTEST_FLAG_SET(death_test_style, "fast");
  Signals signals = Signals::catching({SIGTERM}).value();
  EXPECT_EXIT(static_cast<void>(std::raise(SIGTERM)), testing::KilledBySignal(SIGTERM), "");
  const Deadline limit{1ms};
  EXPECT_EQ(signals.wait().error(), std::errc::timed_out);
}

TEST(Forking, TheChildCannotUseTheRuntimeAndIsToldWhy) {
  if (emulated()) GTEST_SKIP() << "qemu-user ignores MADV_WIPEONFORK";
  if (sanitized()) GTEST_SKIP() << "the sanitizers do not support fork with threads";
  auto runtime = std::make_unique<Runtime>();
  Task<void> parked = runtime->spawn([] { this_fiber::sleep_for(forever); });
  std::this_thread::sleep_for(5ms);
  const pid_t child = ::fork();
  if (child == 0) {
    parked = {};
    const std::string message = message_of<std::logic_error>([&] { runtime->run([] {}); });
    runtime.reset();
    std::_Exit(message.find("fork") != std::string::npos ? 0 : 1);
  }
  int status = -1;
  ::waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  expect_working_io(*runtime);
}

// As a daemon's handler might, which was registered before hearth was first used.
TEST(Forking, WhatAHandlerMakesInTheChildBelongsToTheChild) {
  if (emulated()) GTEST_SKIP() << "qemu-user ignores MADV_WIPEONFORK";
  static std::optional<detail::os::ForkDetector> made_in_child;
  ::pthread_atfork(nullptr, nullptr, [] { made_in_child.emplace(); });
  const detail::os::ForkDetector made_here;
  EXPECT_TRUE(succeeds_in_child(
      [&] { return made_here.has_forked() && made_in_child && !made_in_child->has_forked(); }));
  EXPECT_FALSE(made_here.has_forked());
}

// The fork begins `lead` after another thread has begun the process's first use.
bool child_survives_first_use(std::chrono::nanoseconds lead, void (*use)()) {
  static std::atomic<std::chrono::nanoseconds> delay;
  static std::atomic<bool> is_ready;
  static std::atomic<bool> is_forking;
  delay = lead;
  ::pthread_atfork(
      [] {
        is_forking = true;
        const auto end = std::chrono::steady_clock::now() + delay.load();
        while (std::chrono::steady_clock::now() < end) {
        }
      },
      nullptr, nullptr);
  std::thread first{[use] {
    is_ready = true;
    while (!is_forking) std::this_thread::yield();
    use();
  }};
  while (!is_ready) std::this_thread::sleep_for(100us);
  const bool has_survived = succeeds_in_child([use] {
    ::alarm(10);
    use();
    return true;
  });
  first.join();
  return has_survived;
}

TEST(Forking, AChildMayUseWhatAnotherThreadWasUsingForTheFirstTime) {
  if (emulated()) GTEST_SKIP() << "qemu-user cannot start a process afresh";
  if (sanitized()) GTEST_SKIP() << "the sanitizers do not support fork with threads";
  GTEST_FLAG_SET(death_test_style, "threadsafe");  // for a process that has used nothing yet
  const auto survives_at_any_moment = [](void (*use)()) {
    for (auto lead = 0ns; lead < 100us; lead += 500ns) {
      if (!succeeds_in_child([&] { return child_survives_first_use(lead, use); })) std::_Exit(1);
    }
    std::_Exit(0);
  };
  EXPECT_EXIT(survives_at_any_moment([] { const Admission admission; }), testing::ExitedWithCode(0),
              "");
  EXPECT_EXIT(survives_at_any_moment([] { detail::os::process_number(); }),
              testing::ExitedWithCode(0), "");
}

TEST(Forking, AChildThatClosesASocketLeavesItsParentsReadAlone) {
  if (emulated()) GTEST_SKIP() << "qemu-user ignores MADV_WIPEONFORK";
  if (sanitized()) GTEST_SKIP() << "the sanitizers do not support fork with threads";
  GTEST_FLAG_SET(death_test_style, "fast");
  Runtime runtime{Options{.workers = 1, .io = IoBackend::epoll}};
  Connection connection;
  const auto read_for = [&](std::chrono::nanoseconds span) {
    const Deadline limit{span};
    return read_text(connection.far);
  };
  EXPECT_EQ(runtime.run([&] { return read_for(1ms); }).error(), std::errc::timed_out);
  EXPECT_EXIT((connection.far.close(), std::_Exit(0)), testing::ExitedWithCode(0), "");
  const auto reply = runtime.run([&] {
    const Task<void> writer = spawn([&] { connection.near.write_all(bytes("x")); });
    return read_for(10s);
  });
  EXPECT_EQ(reply, "x");
}

TEST(Forking, AFibersChildThatWaitsIsToldWhy) {
  if (emulated()) GTEST_SKIP() << "qemu-user ignores MADV_WIPEONFORK";
  if (sanitized()) GTEST_SKIP() << "the sanitizers do not support fork with threads";
  GTEST_FLAG_SET(death_test_style, "fast");
  Runtime{}.run([] { EXPECT_DEATH(this_fiber::sleep_for(1ms), "fork"); });
}

// Each frame is larger than a stack's guard.
int descend(int levels) {
  std::array<volatile char, 100'000> frame;  // NOLINT(cppcoreguidelines-pro-type-member-init)
  frame[0] = 1;
  return levels == 0 ? 0 : descend(levels - 1) + frame[0];
}

TEST(Stacks, TheSizeIsSettableForEachSpawn) {
  Runtime runtime{Options{.workers = 1}};
  EXPECT_EQ(runtime.spawn({.stack_size = 8 << 20}, [] { return descend(50); }).join(), 50);
}

TEST(Stacks, AnOverflowFaultsOnTheGuard) {
  if (sanitized()) GTEST_SKIP() << "the sanitizers catch the fault themselves";
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto overflow = [](bool with_guard_regions) {
    if (!with_guard_regions) forbid(SYS_madvise, EINVAL, ArgumentIs{2, 102});
    Runtime runtime{Options{.workers = 1}};
    // The last of these has other stacks directly below it, which an overflow would land in.
    runtime.run([] {
      Scope scope;
      for (int i = 0; i < 6; ++i) scope.spawn([] { this_fiber::sleep_for(forever); });
      this_fiber::yield();
      spawn([] { std::_Exit(descend(2)); }).join();
    });
  };
  EXPECT_EXIT(overflow(true), testing::KilledBySignal(SIGSEGV), "");
  EXPECT_EXIT(overflow(false), testing::KilledBySignal(SIGSEGV), "");
}

long resident_kib() {
  long pages = 0;
  std::ifstream{"/proc/self/statm"} >> pages >> pages;
  return pages * ::getpagesize() / 1024;
}

TEST(Stacks, AreCommittedLazilyAndGivenBackAfterABurst) {
  if (sanitized() || emulated()) GTEST_SKIP() << "the tool keeps memory of its own";
  constexpr int count = 20'000;
  Runtime runtime{Options{.workers = 2}};
  const long before = resident_kib();
  const long peak = runtime.run([] {
    std::atomic<int> started = 0;
    Scope scope;
    for (int i = 0; i < count; ++i) scope.spawn([&] { ++started, this_fiber::sleep_for(forever); });
    while (started < count) this_fiber::sleep_for(1ms);
    return resident_kib();
  });
  EXPECT_LT((peak - before) / count, (::getpagesize() / 1024) + 1);
  while (resident_kib() - before > (peak - before) / 5) std::this_thread::sleep_for(50ms);
}

TEST(Crashing, AnUnjoinedExceptionIsReportedAndTerminates) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto lose = [] {
    Runtime{}.spawn([] { throw std::runtime_error{"lost cause"}; }).detach();
  };
  EXPECT_DEATH(lose(), "nobody joined: lost cause");
}

}  // namespace
}  // namespace hearth::test
