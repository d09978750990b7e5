// The identity that a fiber has inside cooperative(), and what crosses into it and out of it.
#include <pthread.h>
#include <spawn.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>

#include <condition_variable>
#include <csetjmp>
#include <csignal>
#include <latch>
#include <mutex>
#include <set>
#include <thread>

#include "hooks/fixture.hpp"
#include "os/cpu.hpp"
#include "support/scratch.hpp"
#include "support/sockets.hpp"

namespace hearth::test {
namespace {

HEARTH_HOOKED_SUITE(Boundary, 1U, 2U);

// These are never inlined, since a compiler takes both to be constant within a function.
[[gnu::noinline]] int& own_number() {
  thread_local int number = 0;
  asm volatile("");
  return number;
}

[[gnu::noinline]] pthread_t own_handle() {
  asm volatile("");
  return ::pthread_self();
}

[[gnu::noinline]] int& own_errno() {
  asm volatile("");
  return errno;
}

TEST_P(Boundary, EachCallHasItsOwnThreadLocalsHandleAndId) {
  constexpr int fibers = 8;
  std::array<pthread_t, fibers> handles{};
  std::array<pid_t, fibers> ids{};
  std::latch all_inside{fibers};
  run([&] {
    cooperate_together(fibers, [&](int number) {
      const auto place = static_cast<std::size_t>(number);
      own_number() = number;
      handles.at(place) = own_handle();
      ids.at(place) = ::gettid();
      all_inside.arrive_and_wait();
      this_fiber::sleep_for(1ms);
      EXPECT_EQ(own_number(), number);
      EXPECT_EQ(own_handle(), handles.at(place));
      EXPECT_EQ(cooperative(::gettid).value(), ids.at(place));
    });
  });
  EXPECT_EQ(std::set(handles.begin(), handles.end()).size(), handles.size());
  EXPECT_EQ(std::set(ids.begin(), ids.end()).size(), ids.size());
}

TEST_P(Boundary, TheWorkersThreadLocalsAreLeftAlone) {
  run([] {
    const PinGuard here;
    own_number() = 1;
    cooperative([] { own_number() = 2; }).value();
    EXPECT_EQ(own_number(), 1);
  });
}

// libc makes these calls where the vDSO does not answer them, and hearth's own code needs them.
TEST_P(Boundary, AskingTheKernelForTheTimeOrTheCpuLetsNoOtherFiberRun) {
  run([] {
    const unsigned worker = this_fiber::worker();
    const PinGuard here;
    cooperative([worker] {
      std::atomic<bool> has_run = false;
      Task<void> other = spawn({.worker = worker}, [&] { has_run = true; });
      timespec exact{};
      timeval rough{};
      unsigned cpu = 0;
      EXPECT_EQ(::syscall(SYS_clock_gettime, CLOCK_MONOTONIC, &exact), 0);
      EXPECT_EQ(::syscall(SYS_gettimeofday, &rough, nullptr), 0);
      EXPECT_EQ(::syscall(SYS_getcpu, &cpu, nullptr, nullptr), 0);
      EXPECT_FALSE(has_run);
      other.join();
    }).value();
  });
}

// A wait for the lender there would use up the condition's own, which would seem to be cancelled.
TEST_P(Boundary, AConditionMayReleaseALockWhoseUnlockMakesASystemCall) {
  struct FileLock {
    void lock() const { EXPECT_EQ(::flock(file.get(), LOCK_EX), 0); }
    void unlock() const {
      EXPECT_EQ(::flock(file.get(), LOCK_UN), 0);
      ::usleep(1000);  // the lender may be quick enough to need no wait
    }

    Fd file{::memfd_create("lock", MFD_CLOEXEC)};
  };
  run([] {
    cooperative([] {
      FileLock file;
      ConditionVariable never_notified;
      const std::lock_guard held{file};
      for (int turn = 0; turn < 10; ++turn)
        EXPECT_EQ(never_notified.wait_for(file, 100us).error(), std::errc::timed_out);
    }).value();
  });
}

TEST_P(Boundary, ACallThatIsNotServedIsMadeByTheLender) {
  run([] {
    cooperative([] {
      EXPECT_EQ(std::filesystem::read_symlink("/proc/thread-self").filename(),
                std::to_string(::gettid()));
    }).value();
  });
}

TEST_P(Boundary, ErrnoGoesInAndComesOut) {
  run([] {
    cooperative([] {}).value();  // which starts the lender
    own_errno() = EDOM;
    cooperative([] {
      EXPECT_EQ(own_errno(), EDOM);
      const int result = ::access("/dev/null/missing", F_OK);
      EXPECT_EQ(result, -1);
    }).value();
    EXPECT_EQ(own_errno(), ENOTDIR);
  });
}

TEST_P(Boundary, AnExceptionInHandIsSeenInsideAndSurvives) {
  const auto rethrow = [] {
    ::usleep(100);
    throw;
  };
  run([&] {
    try {
      throw std::logic_error{"outer"};
    } catch (const std::logic_error&) {
      EXPECT_EQ(message_of<std::logic_error>([&] { return cooperative(rethrow); }), "outer");
      EXPECT_EQ(message_of<std::logic_error>([] { throw; }), "outer");
    }
    EXPECT_EQ(std::current_exception(), nullptr);
    EXPECT_TRUE(cooperative([] { return std::current_exception() == nullptr; }).value());
  });
}

TEST_P(Boundary, ADestructorMayCooperateWhileAnExceptionPasses) {
  run([] {
    int in_flight = -1;
    const auto count = [](int* into) {
      *into = cooperative([] {
                ::usleep(100);
                return std::uncaught_exceptions();
              }).value();
    };
    const auto fail = [&] {
      const std::unique_ptr<int, decltype(count)> guard{&in_flight};
      throw std::logic_error{"passing"};
    };
    EXPECT_EQ(message_of<std::logic_error>(fail), "passing");
    EXPECT_EQ(in_flight, 1);
    EXPECT_EQ(std::uncaught_exceptions(), 0);
  });
}

TEST_P(Boundary, FibersThatItStartsDoNotShareItsIdentity) {
  run([] {
    cooperative([] {
      const pid_t own = ::gettid();
      const auto child = [own] {
        EXPECT_NE(::gettid(), own);
        EXPECT_NE(cooperative(::gettid).value(), own);
      };
      spawn(child).join();
      EXPECT_EQ(::gettid(), own);
      Scope scope;
      for (int i = 0; i < 4; ++i) scope.spawn(child);
      scope.join();
      EXPECT_EQ(::gettid(), own);
      EXPECT_EQ(
          message_of<std::logic_error>([] { spawn([] { throw std::logic_error{"x"}; }).join(); }),
          "x");
    }).value();
  });
}

TEST_P(Boundary, ItIsStillTheSameFiberToHearthsOwnCalls) {
  run([] {
    const FiberLocal<int> local;
    *local = 3;
    const auto id = this_fiber::id();
    Channel<int> channel{0};
    Connection connection;
    Task<void> echo = spawn(
        [&] { connection.far.write_all(bytes(std::to_string(channel.recv().value()))).value(); });
    cooperative([&] {
      own_number() = 9;
      channel.send((*local)++).value();
      EXPECT_EQ(read_text(connection.near).value(), "3");
      EXPECT_EQ(blocking([] { return 5; }).value(), 5);
      EXPECT_EQ(this_fiber::id(), id);
      EXPECT_EQ(own_number(), 9);
    }).value();
    echo.join();
    EXPECT_EQ(*local, 4);
  });
}

TEST_P(Boundary, OtherFibersRunWhileItWaitsForACommand) {
  run([] {
    const PlainPipe pipe;
    ::fcntl(pipe.reader.get(), F_SETFD, 0);
    const std::string command =
        "read status </dev/fd/" + std::to_string(pipe.reader.get()) + "; exit $status";
    // NOLINTNEXTLINE(bugprone-command-processor,cert-env33-c,concurrency-mt-unsafe): under test
    const auto shell = [&] { return std::system(command.c_str()); };
    EXPECT_EQ(outcome_of(shell, [&] { ::write(pipe.writer.get(), "6\n", 2); }), W_EXITCODE(6, 0));
  });
}

int status_of(pid_t child) {
  int status = -1;
  ::waitpid(child, &status, 0);
  return status;
}

TEST_P(Boundary, AForkedChildGoesOnAsAPlainThread) {
  run([] {
    const PlainPipe pipe;
    const auto fork_and_wait = [&] {
      own_number() = 4;
      const pid_t child = ::fork();
      if (char byte = 0; child == 0) {
        const bool is_well = ::read(pipe.reader.get(), &byte, 1) == 1 && ::usleep(100) == 0 &&
                             ::gettid() == ::getpid();
        ::_exit(is_well ? own_number() : 1);
      }
      return status_of(child);
    };
    EXPECT_EQ(outcome_of(fork_and_wait, [&] { ::write(pipe.writer.get(), "x", 1); }),
              W_EXITCODE(4, 0));
  });
}

TEST_P(Boundary, AForkedChildHasTheMaskThatWasSetInside) {
  const auto fork_with_a_signal_blocked = [] {
    sigset_t mask{};
    sigset_t before{};
    ::sigaddset(&mask, SIGUSR2);
    ::pthread_sigmask(SIG_SETMASK, &mask, &before);
    const pid_t child = ::fork();
    ::pthread_sigmask(SIG_SETMASK, &before, &mask);
    if (child == 0) ::_exit(::sigismember(&mask, SIGUSR2) + (2 * ::sigismember(&mask, SIGHUP)));
    return status_of(child);
  };
  run([&] { EXPECT_EQ(outcome_of(fork_with_a_signal_blocked), W_EXITCODE(1, 0)); });
}

TEST_P(Boundary, AForkedChildHasTheUsualTimerSlack) {
  if (sanitized()) GTEST_SKIP() << "a sanitizer defines pthread_create() itself";
  const int usual = ::prctl(PR_GET_TIMERSLACK);
  const auto fork_and_compare = [usual] {
    const pid_t child = ::fork();
    if (child == 0) ::_exit(::prctl(PR_GET_TIMERSLACK) == usual ? 0 : 1);
    return status_of(child);
  };
  run([&] { EXPECT_EQ(outcome_of(fork_and_compare), W_EXITCODE(0, 0)); });
}

// If the lender made the child's exec(), the shell would replace the tests, and fail with its
// status.
TEST_P(Boundary, AnExecAfterVforkReplacesOnlyTheChild) {
  const auto run_a_shell = [] {
    // NOLINTNEXTLINE(bugprone-unsafe-functions, clang-analyzer-security.insecureAPI.vfork)
    const pid_t child = ::vfork();
    if (child == 0) {
      ::execl("/bin/sh", "sh", "-c", "exit 4", nullptr);
      ::_exit(1);
    }
    return status_of(child);
  };
  run([&] { EXPECT_EQ(outcome_of(run_a_shell), W_EXITCODE(4, 0)); });
}

TEST_P(Boundary, ExitEndsAProgramWhoseRuntimeIsStatic) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto leave = [] {
    ::alarm(20);
    static Runtime lasting{{.workers = 1}};
    // NOLINTNEXTLINE(concurrency-mt-unsafe): under test
    lasting.run([] { cooperative([] { std::exit(7); }).value(); });
  };
  EXPECT_EXIT(leave(), testing::ExitedWithCode(7), "");
}

// NOLINTBEGIN(cert-err52-cpp, modernize-avoid-setjmp-longjmp): the jump is under test
TEST_P(Boundary, TheHandlerOfARaisedSignalMayLeaveByAJump) {
  static sigjmp_buf escape;
  const auto before = std::signal(SIGUSR1, [](int /*signal*/) { ::siglongjmp(escape, 1); });
  const auto raise_and_escape = [] {
    if (sigsetjmp(escape, 1) != 0) return 7;
    return std::raise(SIGUSR1);
  };
  run([&] {
    for (int turn = 0; turn < 2; ++turn) EXPECT_EQ(outcome_of(raise_and_escape), 7);
    EXPECT_EQ(interrupted_outcome_of([] { return ::usleep(3'600'000'000); }), -ECANCELED);
  });
  EXPECT_NE(std::signal(SIGUSR1, before), SIG_ERR);
}
// NOLINTEND(cert-err52-cpp, modernize-avoid-setjmp-longjmp)

// The path is removed under the listener's lock, which the acceptor needs as soon as it runs.
TEST_P(Boundary, AUnixListenerMayBeClosedUnderAnAccept) {
  run([] {
    const Scratch directory;
    const std::string path = directory.path() / "socket";
    for (const bool is_waiting : {false, true}) {
      UnixListener listener = UnixListener::bind(path).value();
      cooperative([&] {
        Task<bool> acceptor = spawn([&] { return listener.accept().has_value(); });
        if (is_waiting) this_fiber::sleep_for(1ms);
        listener.close();
        EXPECT_FALSE(acceptor.join());
      }).value();
      EXPECT_FALSE(std::filesystem::exists(path));
    }
  });
}

TEST_P(Boundary, ARaisedSignalIsHandledWithItsIdentityBeforeRaiseReturns) {
  const auto before = std::signal(SIGUSR1, [](int /*signal*/) { ++own_number(); });
  run([] {
    cooperate_together(4, [](int number) {
      own_number() = number * 10;
      EXPECT_EQ(std::raise(SIGUSR1), 0);
      EXPECT_EQ(own_number(), (number * 10) + 1);
    });
  });
  EXPECT_NE(std::signal(SIGUSR1, before), SIG_ERR);
}

// Such a handler has the worker's identity, though the fiber that it interrupts wears another.
TEST_P(Boundary, TheHandlerOfASignalToItsWorkerMayStartAProgram) {
  static std::atomic<pid_t> child;
  child = 0;
  const auto before = std::signal(SIGUSR1, [](int /*signal*/) {
    const std::array<const char*, 4> arguments{"/bin/sh", "-c", "exit 4", nullptr};
    const int own = own_number() = 9;
    pid_t started = -1;
    ::posix_spawn(&started, arguments[0], nullptr, nullptr,
                  const_cast<char* const*>(arguments.data()), environ);
    child = own_number() == own ? started : -1;
  });
  run([] {
    const PinGuard here;
    std::atomic<bool> is_inside = false;
    const std::jthread sender{[&is_inside, worker = own_handle()] {
      hold_until(is_inside);
      ::pthread_kill(worker, SIGUSR1);
    }};
    cooperative([&] {
      own_number() = 5;
      is_inside = true;
      while (child == 0) detail::os::relax();
      EXPECT_EQ(own_number(), 5);
    }).value();
  });
  EXPECT_NE(std::signal(SIGUSR1, before), SIG_ERR);
  int status = 0;
  ASSERT_GT(child, 0) << "it did not start, or the handler's thread-locals changed";
  EXPECT_EQ(::waitpid(child, &status, 0), child);
  EXPECT_TRUE(testing::ExitedWithCode{4}(status));
}

HEARTH_HOOKED_SUITE(BoundaryAcross, 2U);

// The first worker is stuck until the call has ended, so only the second can end it.
TEST_P(BoundaryAcross, TheFiberMayChangeWorkersInside) {
  restart_without_spares();
  run([] {
    std::atomic<bool> has_moved = false;
    cooperative([&] {
      const unsigned first = this_fiber::worker();
      const pid_t id = ::gettid();
      own_number() = 6;
      Task<void> hog = spawn({.worker = first}, [&] { hold_until(has_moved); });
      while (this_fiber::worker() == first) ::usleep(100);
      has_moved = true;
      EXPECT_EQ(::gettid(), id);
      EXPECT_EQ(own_number(), 6);
      hog.join();
    }).value();
  });
}

// A channel copies such a value under its lock. The copy stands for an allocator that starts a
// thread of its own, or finds its lock taken.
struct SlowToCopy {
  SlowToCopy() = default;
  SlowToCopy(const SlowToCopy& /*other*/) {
    std::thread{[] {
      // A sanitizer defines pthread_create() itself.
      EXPECT_TRUE(sanitized() || ::prctl(PR_GET_TIMERSLACK) != 1) << "it has the worker's settings";
      std::this_thread::sleep_for(100us);
    }}.join();
  }
  SlowToCopy& operator=(const SlowToCopy&) = delete;
};

TEST_P(Boundary, AFiberIsNotSuspendedWhileItHoldsAChannelsLock) {
  restart_without_spares();
  run([] {
    Channel<SlowToCopy> channel{unbounded};
    Scope senders;
    for (int i = 0; i < 4; ++i)
      senders.spawn([&] { cooperative([&] { channel.send({}).value(); }).value(); });
    senders.join();
    for (int i = 0; i < 4; ++i) EXPECT_TRUE(channel.try_recv());
  });
}

struct NotesItsCopier {
  NotesItsCopier() = default;
  NotesItsCopier(const NotesItsCopier& other) : copiers{other.copiers} {
    copiers.insert(own_handle());
  }
  NotesItsCopier& operator=(const NotesItsCopier&) = delete;

  std::set<pthread_t> copiers;
};

TEST_P(Boundary, AChannelCopiesAValueUnderTheCallsOwnIdentity) {
  run([] {
    cooperative([] {
      Channel<NotesItsCopier> channel{1};
      channel.send({}).value();
      EXPECT_EQ(channel.recv().value().copiers, std::set{own_handle()});
    }).value();
  });
}

TEST(BoundaryInVirtualTime, SleepsAndTimedWaitsTakeVirtualTime) {
  if (detail::sanitizers::has_tsan()) GTEST_SKIP();
  Runtime{{.virtual_time = VirtualTime{}}}.run([] {
    const auto hours_in = [](auto wait) {
      const auto began = RuntimeClock::now();
      cooperative(wait).value();
      return std::chrono::round<std::chrono::hours>(RuntimeClock::now() - began).count();
    };
    EXPECT_EQ(hours_in([] { std::this_thread::sleep_for(2h); }), 2);
    EXPECT_EQ(hours_in([] {
                std::mutex mutex;
                std::unique_lock lock{mutex};
                std::condition_variable{}.wait_for(lock, 3h, [] { return false; });
              }),
              3);
    const Deadline limit{4h};
    EXPECT_EQ(hours_in([] { EXPECT_EQ(::access("/", F_OK), 0); }), 0);
    EXPECT_EQ(hours_in([] { ::sleep(86'400); }), 4);  // NOLINT(concurrency-mt-unsafe)
  });
}

}  // namespace
}  // namespace hearth::test
