// Threads start, replace and end processes.
#include <spawn.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <filesystem>
#include <fstream>

#include "fixture.hpp"

// NOLINTBEGIN(concurrency-mt-unsafe, bugprone-command-processor): these calls are under test.
namespace threads {
namespace {

// Returns the child's exit code, or the negated number of the signal that ended it.
int end_of(pid_t child) {
  int status = 0;
  must(waitpid(child, &status, 0));
  return WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
}

pid_t forked(const std::function<int()>& body) {
  const pid_t child = must(fork());
  if (child == 0) {
    alarm(20);  // A child that hangs must not outlive the tests.
    _exit(body());
  }
  return child;
}

// Two new threads pass a byte through a new socket.
int relay(char byte) {
  const Channel channel(Kind::tcp);
  int got = 0;
  on_threads(2, [&](int index) {
    if (index == 0) {
      got = channel.get();
    } else {
      linger();
      channel.put(byte);
    }
  });
  return got;
}

// Runs a step on a thread while others wait, sleep and spin. The step must end the process.
void among_busy_threads(const std::function<void()>& step) {
  alarm(20);
  const Channel channel(Kind::tcp);
  const std::atomic<bool> never;
  const Thread reader([&] { channel.get(); });
  const Thread sleeper([&] { await(never); });
  const Thread spinner([&] { spin_until(never); });
  on_thread([&] {
    linger();
    step();
  });
}

THREAD_TEST(Fork, TheChildIsTheCallingThreadAndMayWait) {
  thread_local int mark = 0;
  mark = 7;
  EXPECT_EQ(end_of(forked([] { return nap(1ms) == 0 && gettid() == getpid() ? mark : 0; })), 7);
}

THREAD_TEST(Fork, TheChildMayStartThreadsThatForkAgain) {
  const auto child = [] {
    int code = 0;
    on_thread([&] { code = relay(1) + end_of(forked([] { return relay(2); })); });
    return code;
  };
  EXPECT_EQ(end_of(forked(child)), 3);
}

THREAD_TEST(Fork, TheChildInheritsTheMaskAndHandlers) {
  const Mask blocked(SIG_BLOCK, SIGUSR2);
  const Handler handler(SIGUSR1,
                        [](auto&) { _exit(is_blocked(SIGUSR2) && !is_blocked(SIGHUP) ? 5 : 6); });
  settle();
  const pid_t child = forked([] { return nap(1h); });
  kill(child, SIGUSR1);
  EXPECT_EQ(end_of(child), 5);
}

THREAD_TEST(Fork, AWaitInTheParentOutlastsAChildThatClosesTheSocket) {
  Channel channel(Kind::tcp);
  const Thread reader([&] { EXPECT_EQ(channel.get(), 'x'); });
  linger();
  EXPECT_EQ(end_of(forked([&] { return channel.in.close(); })), 0);
  channel.put();
}

TEST(Fork, ManyThreadsMayForkWhileOthersAllocate) {
  on_threads(4, [](int) {
    for (int turn = 0; turn < 3; ++turn) {
      const auto allocate = [] { return static_cast<int>(std::string(5000, 9).back()); };
      settle();
      EXPECT_EQ(end_of(forked(allocate)), allocate());
    }
  });
}

THREAD_TEST(Fork, ADaemonMayCloseEveryDescriptorAndStartThreads) {
  Channel report(Kind::pipe);
  const auto daemon = [&] {
    must(dup2(report.out, STDOUT_FILENO));
    closefrom(STDERR_FILENO + 1);
    const auto byte = static_cast<char>(relay('d'));
    return static_cast<int>(write(STDOUT_FILENO, &byte, 1));
  };
  EXPECT_EQ(end_of(forked([&] { return setsid() > 0 && forked(daemon) > 0 ? 0 : 1; })), 0);
  report.out.close();
  EXPECT_EQ(report.get(), 'd');
  EXPECT_EQ(report.get(), 0);
}

THREAD_TEST(Spawning, VforkReturnsToTheThreadAfterTheChildHasExeced) {
  const pid_t id = gettid();
  settle();
  // NOLINTNEXTLINE(bugprone-unsafe-functions, clang-analyzer-security.insecureAPI.vfork)
  const pid_t child = vfork();
  if (child == 0) {
    execl("/bin/sh", "sh", "-c", "exit 4", nullptr);
    _exit(1);
  }
  settle();
  EXPECT_EQ(gettid(), id);
  EXPECT_EQ(end_of(child), 4);
}

// The child shares the parent's memory while it rearranges its descriptors and resets its handlers.
THREAD_TEST(Spawning, WhatAPosixSpawnChildDoesLeavesTheParentAlone) {
  std::atomic<bool> handled;
  const Handler handler(SIGUSR1, [&](auto&) { handled = true; });
  const Channel channel(Kind::unix_stream);
  const Thread reader([&] { EXPECT_EQ(channel.get(), 'c'); });
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, channel.out, STDOUT_FILENO);
  posix_spawn_file_actions_addclose(&actions, channel.in);
  std::array<std::string, 2> words{"printf", "c"};
  const std::array<char*, 3> arguments{words[0].data(), words[1].data()};
  pid_t child = 0;
  linger();
  EXPECT_EQ(posix_spawn(&child, "/", &actions, nullptr, arguments.data(), environ), EACCES);
  settle();
  ASSERT_EQ(posix_spawnp(&child, "printf", &actions, nullptr, arguments.data(), environ), 0);
  EXPECT_EQ(end_of(child), 0);
  posix_spawn_file_actions_destroy(&actions);
  must(raise(SIGUSR1));
  EXPECT_TRUE(handled);
}

TEST(Spawning, SystemGivesEachThreadItsOwnStatus) {
  on_threads(3, [](int index) {
    EXPECT_EQ(system(("exit " + std::to_string(index)).c_str()), W_EXITCODE(index, 0));
  });
}

// Returns what a shell command prints, if it succeeds.
std::string output_of(const std::string& command) {
  FILE* const stream = popen(command.c_str(), "r");
  if (stream == nullptr) return "popen failed";
  std::string text(256, 0);
  text.resize(fread(text.data(), 1, text.size(), stream));
  EXPECT_EQ(pclose(stream), 0);
  return text;
}

THREAD_TEST(Spawning, PopenReadsToTheEnd) { EXPECT_EQ(output_of("echo a; echo b"), "a\nb\n"); }

TEST(Ending, ExecFromAThreadReplacesThemAllAndKeepsItsMask) {
  const auto replace = [] {
    const Mask blocked(SIG_BLOCK, SIGUSR1);
    settle();
    execlp("grep", "grep", "-q", "SigBlk:.0*200$", "/proc/self/status", nullptr);
  };
  EXPECT_EXIT(among_busy_threads(replace), testing::ExitedWithCode(0), "");
}

THREAD_TEST(Ending, AnExecThatFailsReturnsToTheThread) {
  EXPECT_EQ(execl("/", "/", nullptr), -1);
  EXPECT_EQ(errno, EACCES);
  EXPECT_EQ(relay('r'), 'r');
}

TEST(Ending, ExitFromAThreadRunsHandlersThatMayUseThreads) {
  const auto leave = [] {
    must(std::atexit([] { std::fputc(relay('!'), stderr); }));
    std::exit(3);
  };
  EXPECT_EXIT(among_busy_threads(leave), testing::ExitedWithCode(3), "!");
}

TEST(Ending, AFatalSignalOnAThreadIsTheStatusOfTheProcess) {
  const auto without_core = [](const std::function<void()>& step) {
    const rlimit none{};
    setrlimit(RLIMIT_CORE, &none);
    among_busy_threads(step);
  };
  const auto write_to_nobody = [] {
    Channel channel(Kind::unix_stream);
    channel.in.close();
    static_cast<void>(signal(SIGPIPE, SIG_DFL));
    settle();
    channel.put();
  };
  const auto fault = [] { *const_cast<volatile char*>("constant") = 0; };
  EXPECT_EXIT(without_core(std::abort), testing::KilledBySignal(SIGABRT), "");
  EXPECT_EXIT(without_core(fault), testing::KilledBySignal(SIGSEGV), "");
  EXPECT_EXIT(without_core(write_to_nobody), testing::KilledBySignal(SIGPIPE), "");
}

std::string output_when_main_ends_first(const std::string& option = "") {
  const std::string self = std::filesystem::read_symlink("/proc/self/exe");
  return output_of("timeout -s KILL 15 '" + self + "' " + end_main_first + " " + option);
}

THREAD_TEST(Ending, AProcessOutlivesItsMainThreadAndEndsWithItsLast) {
  EXPECT_EQ(output_when_main_ends_first(), "last");
}

THREAD_TEST(Ending, ExitHandlersMayTakeASignalAfterTheLastThreadHasEnded) {
  EXPECT_EQ(output_when_main_ends_first(raise_at_exit), "last!");
}

// Pools and heaps may grow in some rounds, but a leak shows in all of them.
TEST(Ending, ThreadsGiveTheirAddressSpaceBack) {
  const auto bytes_mapped = [] {
    long pages = 0;
    std::ifstream("/proc/self/statm") >> pages;
    return pages * getpagesize();
  };
  constexpr long crowd = 100;
  constexpr long tolerated = crowd * 4096;
  long growth = tolerated;
  for (int round = 0; round < 20 && growth >= tolerated; ++round) {
    const long before = bytes_mapped();
    for (long started = 0; started < crowd; ++started) on_thread(settle);
    growth = bytes_mapped() - before;
  }
  EXPECT_LT(growth, tolerated);
}

THREAD_TEST(Ending, DetachedThreadsLeaveTheProcess) {
  std::array<std::atomic<pid_t>, 32> ids;
  for (auto& id : ids) {
    std::thread([&id] {
      settle();
      id = gettid();
    }).detach();
  }
  for (const auto& id : ids) {
    until([&] { return id != 0 && tgkill(getpid(), id, 0) != 0; });
    EXPECT_EQ(errno, ESRCH);
  }
}

}  // namespace
}  // namespace threads
// NOLINTEND(concurrency-mt-unsafe, bugprone-command-processor)
