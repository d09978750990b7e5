// Running out of things, sharing a machine, and ending with work that will not end.
#include <fcntl.h>
#include <gmock/gmock.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include <fstream>

#include "os/mapping.hpp"
#include "support/live.hpp"
#include "support/optimised.hpp"
#include "support/sandbox.hpp"
#include "support/sockets.hpp"

namespace hearth::test {
namespace {

using testing::HasSubstr;

HEARTH_SUITE(Limits, 1U, 4U);

TEST_P(Limits, ASpawnPastTheLimitFailsAndTheRuntimeCarriesOn) {
  Options limited = options();
  limited.max_fibers = 3;
  restart(limited);
  run([] {
    for (int round = 0; round < 100; ++round) {
      Scope scope;
      for (int i = 0; i < 2; ++i) scope.spawn([] { Event{}.wait(); });
      EXPECT_THAT(message_of<std::system_error>([&] { scope.spawn([] {}); }),
                  HasSubstr("max_fibers is 3"));
    }
  });
  EXPECT_THROW(Runtime{Options{.max_fibers = 0}}, std::invalid_argument);
}

TEST_P(Limits, AServerAtTheFiberLimitTurnsAwayOnlyTheNewConnection) {
  Options limited = options();
  limited.max_fibers = 3;  // the server's two, and one connection's
  restart(limited);
  TcpListener listener = TcpListener::bind("127.0.0.1:0").value();
  Server server{{.grace = 0s}};
  const auto serving = runtime().spawn([&] {
    server.serve(listener, [](TcpStream stream) {
      while (read_text(stream) == "ping") stream.write_all(bytes("pong"));
    });
  });
  TcpStream first = TcpStream::connect(listener.local_address()).value();
  TcpStream second = TcpStream::connect(listener.local_address()).value();
  EXPECT_EQ(read_text(second), "");
  first.write_all(bytes("ping"));
  EXPECT_EQ(read_text(first), "pong");
}

// Parks fibers until one is refused, and returns the reason and how many there were.
std::pair<std::string, std::size_t> park_until_refused(Runtime& runtime, std::size_t most) {
  std::vector<Task<void>> tasks;
  tasks.reserve(most);
  return runtime.run([&]() -> std::pair<std::string, std::size_t> {
    const std::string reason = message_of<std::system_error>([&] {
      for (; tasks.size() < most; this_fiber::yield())
        tasks.push_back(spawn([] { Event{}.wait(); }));
    });
    return {reason, tasks.size()};
  });
}

Options quiet_on(IoBackend io) {
  return {.workers = 1,
          .io = io,
          .on_unhandled_exception = [](const std::exception_ptr& /*stackless*/) {}};
}

HEARTH_SUITE(Exhaustion, 1U);

TEST_P(Exhaustion, OutOfAddressSpaceASpawnFailsAndLaterOnesWork) {
  if (!can_limit_address_space()) GTEST_SKIP() << "the address space cannot be limited";
  in_own_process([] {
    Runtime runtime{quiet_on(GetParam().io)};
    const rlimit limit{.rlim_cur = 900 << 20, .rlim_max = 900 << 20};
    ::setrlimit(RLIMIT_AS, &limit);
    EXPECT_THAT(park_until_refused(runtime, 100'000).first, HasSubstr("ulimit -v"));
    EXPECT_EQ(park_until_refused(runtime, 100).second, 100U);
  });
}

TEST_P(Exhaustion, PastTheLimitOnMappingsFibersWorkOrTheLimitIsNamed) {
  if (emulated()) GTEST_SKIP() << "qemu-user has no seccomp";
  std::size_t mappings = 0;
  std::ifstream{"/proc/sys/vm/max_map_count"} >> mappings;
  if (sanitized() || mappings > 300'000) GTEST_SKIP() << "it would take too much memory";
  in_own_process([count = (mappings / 2) + 1000] {
    const detail::os::Mapping page{1};
    if (::madvise(page.data(), 1, 102) == 0) {
      Runtime runtime{quiet_on(GetParam().io)};
      EXPECT_EQ(park_until_refused(runtime, count).second, count);
    }
    forbid(SYS_madvise, EINVAL, ArgumentIs{2, 102});
    Runtime runtime{quiet_on(GetParam().io)};
    EXPECT_THAT(park_until_refused(runtime, count).first, HasSubstr("vm.max_map_count"));
    EXPECT_EQ(park_until_refused(runtime, 100).second, 100U);
  });
}

[[gnu::noinline]] int overflow_from(int depth) {
  std::array<volatile char, 512> frame{};
  return depth < 0 ? 0 : overflow_from(depth + 1) + frame[0];
}

TEST_P(Exhaustion, TheOptInHandlerNamesAFiberThatOverflowsItsStack) {
  if (sanitized()) GTEST_SKIP() << "the sanitizers catch the fault themselves";
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto overflow = [] {
    Runtime runtime{Options{.io = GetParam().io, .report_stack_overflow = true}};
    runtime.spawn({.name = "deep\"\n", .stack_size = 64 * 1024}, [] { return overflow_from(0); })
        .join();
  };
  EXPECT_EXIT(overflow(), testing::KilledBySignal(SIGSEGV),
              HasSubstr(R"("deep\"\x0a" overflowed its stack of 64 KiB)"));
}

TEST_P(Limits, AShutdownWithATimeLimitReportsWhatIsLeft) {
  Event began;
  Event released;
  const auto polite = runtime().spawn([] { this_fiber::sleep_for(forever); });
  auto stubborn = runtime().spawn({.name = "stubborn"},
                                  [&] { blocking([&] { began.set(), released.wait(); }); });
  began.wait();
  std::vector<FiberInfo> left;
  do {
    left = runtime().shutdown_for(1ms);
  } while (left.size() != 1 || left[0].state != FiberInfo::State::waiting);
  EXPECT_EQ(left[0].name, "stubborn");
  EXPECT_EQ(left[0].waits_for, "a blocking() call");
  released.set();
  EXPECT_TRUE(runtime().shutdown_for(forever).empty());
}

TEST_P(Exhaustion, AfterSuchAReportTheDestructorDoesNotWait) {
  in_own_process([] {
    static Event began;
    Runtime runtime{options()};
    runtime.spawn([] { blocking([] { began.set(), Event{}.wait(); }); }).detach();
    began.wait();
    EXPECT_EQ(runtime.shutdown_for(0s).size(), 1U);
  });
}

TEST_P(Limits, TwoPinnedRuntimesOnTheSameCpusBothProgress) {
  Runtime first{Options{.io = GetParam().io}};
  Runtime second{Options{.io = GetParam().io}};
  Channel<int> there{0};
  Channel<int> back{0};
  const auto echo = second.spawn({.worker = 0}, [&] {
    while (const Result<int> number = there.recv()) back.send(*number);
  });
  const auto ask = [&] {
    for (int i = 0; i < scaled(5000); ++i) ASSERT_TRUE(there.send(i) && back.recv() == i);
  };
  first.spawn({.worker = 0}, ask).join();
  EXPECT_THAT(Runtime{Options{.pin = false}}.describe(), HasSubstr("unpinned"));
}

TEST_P(Limits, NoDescriptorOfHearthsSurvivesAnExec) {
  const auto inheritable = [] {
    int count = 0;
    for (int fd = 0; fd < 1024; ++fd) count += ::fcntl(fd, F_GETFD) == 0 ? 1 : 0;
    return count;
  };
  stop();
  const int before = inheritable();
  restart(options());
  run([&] {
    const Connection tcp;
    const auto others = std::tuple{Pipe::open(), UnixStream::pair(), UdpSocket::bind("127.0.0.1:0"),
                                   File::open("/proc/self/exe"), Signals::catching({SIGUSR2})};
    EXPECT_EQ(inheritable(), before);
  });
}

// The kernel counts threads in iowait as blocked. Other processes' come and go.
TEST_P(Exhaustion, ParkedWorkersShowNoIowait) {
  constexpr unsigned workers = 32;
  restart(Options{.workers = workers, .io = GetParam().io});
  std::vector<Connection> connections(workers);
  std::vector<Task<void>> readers;
  for (unsigned w = 0; w < workers; ++w) {
    readers.push_back(runtime().spawn({.worker = w}, [&, w] { read_text(connections[w].far); }));
  }
  hold_until([&] {
    return std::ranges::count(runtime().fibers(), FiberInfo::State::waiting, &FiberInfo::state) ==
           workers;
  });
  std::this_thread::sleep_for(20ms);
  hold_until([] {
    std::ifstream stat{"/proc/stat"};
    for (std::string word; stat >> word && word != "procs_blocked";) {
    }
    unsigned blocked = workers;
    return stat >> blocked && blocked < workers / 2;
  });
}

// However busy the machine, some sleep ends early enough, unless none can.
TEST_P(Limits, AShortSleepIsNotRoundedUpToAMillisecond) {
  run([] {
    for (Clock::duration took = forever; took >= 500us;) {
      const Clock::time_point began = Clock::now();
      this_fiber::sleep_for(50us);
      took = Clock::now() - began;
    }
  });
}

HEARTH_SUITE(Moving, 4U);

TEST_P(Moving, TheRuntimesThreadLocalsAndErrnoAreRightAfterAMove) {
  run([] {
    const std::uint64_t id = this_fiber::id();
    const TcpListener listener = TcpListener::bind("127.0.0.1:0").value();
    for (int moves = 0; moves < 20; ++moves) {
      const unsigned from = this_fiber::worker();
      std::atomic<bool> has_moved = false;
      const auto hog = spawn({.worker = from}, [&] {
        errno = EDOM;
        hold_until(has_moved);
      });
      const auto [before, after] = state_around([&] {
        while (this_fiber::worker() == from) this_fiber::yield();
        ::close(-1);
      });
      has_moved = true;
      ASSERT_NE(after.worker, before.worker);
      ASSERT_EQ(after.error, EBADF);
      ASSERT_EQ(this_fiber::id(), id);
      ASSERT_EQ(TcpListener::bind(listener.local_address()).error(), std::errc::address_in_use);
      ASSERT_EQ(Stream::adopt(-1).error(), std::errc::bad_file_descriptor);
    }
  });
}

TEST_P(Moving, TheSanitizersStillReportRealBugs) {
  if (!sanitized()) GTEST_SKIP() << "it needs a sanitizer";
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto misbehave = [] {
    Runtime runtime{options()};
    std::array<int, 1> shared{};
    std::atomic<int> arrived = 0;
    const auto race_or_overrun = [&] {
      arrived.fetch_add(1, std::memory_order_relaxed);
      hold_until([&] { return arrived.load(std::memory_order_relaxed) >= 2; });
      std::array<int, 1> own{};
      int* volatile target = detail::sanitizers::has_tsan() ? shared.data() : own.end();
      *target = 1;
      arrived.fetch_add(1, std::memory_order_relaxed);
      hold_until([&] { return arrived.load(std::memory_order_relaxed) == 4; });
    };
    auto first = runtime.spawn({.worker = 0}, race_or_overrun);
    runtime.spawn({.worker = 1}, race_or_overrun).join();
    std::_Exit(1);
  };
  EXPECT_DEATH(misbehave(), "data race|stack-buffer-overflow");
}

}  // namespace
}  // namespace hearth::test
