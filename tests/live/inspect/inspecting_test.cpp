// Dumps and the stall detector.
#include <gmock/gmock.h>
#include <poll.h>

#include <csignal>

#include "api/access.hpp"
#include "sched/worker.hpp"
#include "support/live.hpp"
#include "support/sandbox.hpp"
#include "support/sockets.hpp"

namespace hearth::test {
namespace {

using testing::HasSubstr;
using testing::Not;

// Each keeps a frame of its own, for a stack trace to show.
[[gnu::noinline]] void wait_in_a_known_function(Event& event) { event.wait(); }
[[gnu::noinline]] void hold_in_a_known_function(const std::atomic<bool>& released) {
  hold_until(released);
}

FiberInfo once_seen(const Runtime& runtime, std::string_view name, FiberInfo::State state) {
  for (;; std::this_thread::sleep_for(100us)) {
    for (const FiberInfo& fiber : runtime.fibers()) {
      if (fiber.name == name && fiber.state == state && !fiber.stack.empty()) return fiber;
    }
  }
}

HEARTH_SUITE(Inspecting, 1U, 2U, 8U);

TEST_P(Inspecting, ADumpSaysWhatEachFiberWaitsForAndWhere) {
  Connection tcp;
  Channel<int> channel{0};
  Mutex mutex;
  Event event;
  std::unique_lock held{mutex};
  std::vector<Task<void>> tasks;
  const auto awaited_by = [&](std::string_view name, auto body) {
    tasks.push_back(runtime().spawn({.name = name}, [body] { static_cast<void>(body()); }));
    return once_seen(runtime(), name, FiberInfo::State::waiting).waits_for;
  };
  EXPECT_EQ(awaited_by("a", [] { this_fiber::sleep_for(forever); }), "a timer");
  EXPECT_EQ(awaited_by("b", [&] { channel.recv(); }), "a value from a Channel");
  EXPECT_EQ(awaited_by("c", [&] { const std::lock_guard lock{mutex}; }), "a Mutex");
  EXPECT_EQ(awaited_by("d", [&] { read_text(tcp.far); }),
            "input on descriptor " + std::to_string(tcp.far.native_handle()));
  EXPECT_EQ(awaited_by("e", [&] { blocking([&] { event.wait(); }); }), "a blocking() call");
  awaited_by("parent", [&] {
    spawn({.name = awkward_name}, [&] { wait_in_a_known_function(event); }).join();
  });

  const FiberInfo child = once_seen(runtime(), awkward_name, FiberInfo::State::waiting);
  EXPECT_THAT(child.to_string(), HasSubstr("wait_in_a_known_function"));
  EXPECT_THAT(once_seen(runtime(), "parent", FiberInfo::State::waiting).to_string(),
              testing::AllOf(HasSubstr("join"), Not(HasSubstr("wait_in_a_known_function"))));
  std::this_thread::sleep_for(2ms);
  EXPECT_GE(once_seen(runtime(), awkward_name, FiberInfo::State::waiting).duration,
            child.duration + 2ms);
  EXPECT_THAT(runtime().dump(),
              testing::AllOf(HasSubstr("7 fibers"), HasSubstr(R"("a\"b\\c\x0a\x1b[31m<é>\xff")")));
  held.unlock();
  event.set();
}

TEST_P(Inspecting, ADumpWorksWhileEveryWorkerIsStuck) {
  restart_without_spares();
  std::atomic<bool> released = false;
  std::vector<Task<void>> tasks;
  for (unsigned w = 0; w < runtime().workers(); ++w) {
    const std::string name = "stuck " + std::to_string(w);
    tasks.push_back(
        runtime().spawn({.name = name, .worker = w}, [&] { hold_in_a_known_function(released); }));
    while (
        once_seen(runtime(), name, FiberInfo::State::running).to_string().find("hold_in_a_known") ==
        std::string::npos) {
    }
  }
  Task<int> queued = runtime().spawn({.name = "queued"}, [] { return 1; });
  const Task<void> pinned = runtime().spawn({.name = "pinned", .worker = 0}, [] {});
  EXPECT_THAT(runtime().dump(),
              testing::AllOf(HasSubstr("\"queued\": runnable"), HasSubstr("\"pinned\": runnable")));
  released = true;
  EXPECT_EQ(queued.join(), 1);
}

TEST_P(Inspecting, AFiberMayDumpItself) {
  EXPECT_THAT(run([&] { return this_fiber::set_name("me"), runtime().dump(); }),
              HasSubstr("\"me\": running"));
}

TEST_P(Inspecting, AStallReportNamesAFiberThatHangsOnAThreadsMutex) {
  Channel<FiberInfo> reports{unbounded};
  Options watched = options();
  watched.stall_limit = 5ms;
  watched.on_stall = [&](const FiberInfo& fiber) { reports.send(fiber); };
  restart(watched);
  std::timed_mutex mutex;
  std::unique_lock held{mutex};
  auto culprit = runtime().spawn({.name = "culprit"}, [&] {
    while (!mutex.try_lock_for(100ms)) this_fiber::yield();  // each try is another stall
    mutex.unlock();
  });
  FiberInfo report;
  do {  // on a busy machine it may also stall on its way there
    report = reports.recv().value();
  } while (report.to_string().find("mutex") == std::string::npos);
  held.unlock();
  culprit.join();
  stop();
  EXPECT_EQ(report.name, "culprit");
  EXPECT_GE(report.duration, 5ms);
  EXPECT_THAT(report.to_string(), HasSubstr("AStallReportNamesAFiber"));
}

TEST_P(Inspecting, ASignalPrintsTheDump) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto signal_itself = [] {
    Options with = options();
    with.dump_signal = SIGUSR1;
    Runtime runtime{with};
    const auto sleeper = runtime.spawn({.name = "sleeper"}, [] { this_fiber::sleep_for(forever); });
    once_seen(runtime, "sleeper", FiberInfo::State::waiting);
    ::kill(::getpid(), SIGUSR1);
    hold_until(
        [] { return ::lseek(STDERR_FILENO, 0, SEEK_END) > 100; });  // the test's capture file
    std::_Exit(0);
  };
  EXPECT_EXIT(signal_itself(), testing::ExitedWithCode(0), "\"sleeper\": waiting for a timer");
  EXPECT_THAT(
      message_of<std::invalid_argument>([] { const Runtime r{Options{.dump_signal = SIGKILL}}; }),
      HasSubstr("dump_signal"));
}

// One that runs as a call and only yields has almost nothing on its stack.
TEST(Dumps, ReadNothingAboveAShallowStack) {
  Runtime runtime{Options{.workers = 1}};
  std::atomic<bool> is_held = false;
  std::atomic<bool> released = false;
  const Task<void> parent = runtime.spawn([&] {
    const Task<void> hog = spawn([&] { is_held = true, hold_until(released); });
    spawn({.name = "shallow", .stack_size = 32 * 1024}, this_fiber::yield).join();
  });
  hold_until(is_held);
  EXPECT_EQ(runtime.fibers().size(), 3U);
  released = true;
}

TEST_P(Inspecting, ADumpListsFibersThatStartWhileItIsTaken) {
  std::atomic<int> dumps = 0;
  std::vector<Task<void>> tasks;
  for (int round = 0; round < 10; ++round) {
    tasks.push_back(runtime().spawn([&, round] {
      hold_until([&] { return dumps > round; });
      compute_for(round * 50us);
      Event{}.wait();
    }));
    for (int i = 0; i < 30; ++i) tasks.push_back(runtime().spawn([] { Event{}.wait(); }));
    ++dumps;
    EXPECT_EQ(runtime().fibers().size(), tasks.size());
  }
}

class Stalls : public testing::Test {
 protected:
  Options watched(std::chrono::milliseconds limit) {
    return {.workers = 1, .stall_limit = limit, .on_stall = [this](const FiberInfo& fiber) {
              reports.send(fiber);
            }};
  }

  static void block_signals() {
    sigset_t all;
    sigfillset(&all);
    ::pthread_sigmask(SIG_BLOCK, &all, nullptr);
  }

  // It gives up, since on a busy machine the signal may come first.
  static void await_signal() { ::poll(nullptr, 0, 2000); }

  Channel<FiberInfo> reports{unbounded};
};

TEST_F(Stalls, AreReportedThoughTheSampleEndsTheCallAndTheFiber) {
  Runtime runtime{watched(5ms)};
  runtime.spawn({.name = "sleeper"}, await_signal).join();
  EXPECT_EQ(reports.recv().value().name, "sleeper");
}

TEST_F(Stalls, AreReportedInAProgramThatBlocksEverySignal) {
  std::jthread{[&] {
    block_signals();
    Runtime runtime{watched(5ms)};
    runtime.spawn({.name = "sleeper"}, await_signal).join();
  }}.join();
  EXPECT_EQ(reports.recv().value().name, "sleeper");
}

TEST_F(Stalls, OfAWorkerThatTakesNoSignalNameTheWorker) {
  Runtime runtime{watched(5ms)};
  std::atomic<bool> released = false;
  const Task<void> deaf = runtime.spawn([&] {
    block_signals();
    this_fiber::sleep_for(1ms);  // a stall is reported once, and this one may have been already
    hold_until(released);
  });
  FiberInfo report;
  do {  // on a busy machine it may also stall on its way there
    report = reports.recv().value();
  } while (report.id != 0);
  released = true;
  EXPECT_EQ(report.worker, 0U);
  EXPECT_THAT(report.to_string(), HasSubstr("takes no signal"));
}

// The runtime's clock moves only when the fiber says so, and the detector looks at each step.
TEST_F(Stalls, AreNotReportedOfAFiberWhoseRunsMerelyGrowLonger) {
  std::atomic<detail::Instant> now{detail::Instant{1s}};
  Options frozen = watched(4ms);
  frozen.policy = Policy::parse("default,spin=off");
  const auto runtime = detail::RuntimeAccess::with_clock(frozen, detail::Clock{&now});
  const detail::Remote& remote = detail::RuntimeAccess::scheduler(*runtime).remote({});
  runtime->run([&] {
    for (int step = 0; step < 20; ++step) {
      for (int i = 0; i < 1000; ++i) this_fiber::yield();
      now = now.load() + 1ms;
      hold_until([&] { return remote.runs_to_skip.get() == 0; });  // until the detector has looked
      this_fiber::yield();
      ASSERT_EQ(remote.attended_at.get(), now.load());
    }
  });
  EXPECT_FALSE(reports.try_recv());
}

extern "C" void __register_frame(void* table);  // NOLINT(*-reserved-identifier,*-identifier-naming)

// Once any table is registered, as a JIT compiler does, the unwinder takes a lock.
TEST(Dumps, DoNotDeadlockWithAThrow) {
  if (sanitized()) GTEST_SKIP() << "the sanitizers deliver signals only outside the unwinder";
  in_own_process([] {
    // A common information entry that describes nothing, and the table's end.
    static std::array<std::uint32_t, 5> table{12, 0, 0x78'01'00'01, 0x10, 0};
    __register_frame(table.data());
    Runtime runtime{Options{.workers = 1}};
    std::atomic<int> thrown = 0;
    const Task<void> thrower = runtime.spawn([&] {
      while (!this_fiber::cancelled()) {
        EXPECT_THROW(throw std::exception{}, std::exception);
        ++thrown;
      }
    });
    hold_until([&] { return thrown > 0; });
    for (int i = 0; i < 200; ++i) EXPECT_EQ(runtime.fibers().size(), 1U);
  });
}

}  // namespace
}  // namespace hearth::test
