// Counters, traces, dumps and the stall detector.
#include <gmock/gmock.h>

#include <csignal>
#include <nlohmann/json.hpp>
#include <numeric>

#include "support/live.hpp"
#include "support/sandbox.hpp"
#include "support/sockets.hpp"

namespace hearth::test {
namespace {

using testing::HasSubstr;
using testing::Not;

constexpr std::string_view awkward_name = "a\"b\\c\n\x1b[31m<é>\xff";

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

HEARTH_SUITE(Observing, 1U, 2U, 8U);

TEST_P(Observing, WorkersCountsAddUpAndDelaysAreRecorded) {
  const FiberStats own = run([] {
    for (int i = 0; i < 50; ++i) {
      compute_for(2us);
      this_fiber::sleep_for(100us);
    }
    return this_fiber::stats();
  });
  const Stats all = runtime().stats();
  std::uint64_t wakeups = 0;
  for (unsigned w = 0; w < runtime().workers(); ++w) wakeups += runtime().stats(w).wakeups;
  EXPECT_EQ(wakeups, 50U);
  EXPECT_EQ(std::reduce(all.wakeup_delays.counts.begin(), all.wakeup_delays.counts.end()), 50U);
  EXPECT_GT(own.short_sleep, 0us);
  EXPECT_GE(own.run, 1us);
  EXPECT_EQ(own.moves, all.moved);
  EXPECT_THAT(runtime().prometheus_text(), HasSubstr("hearth_wakeup_delay_seconds_count 50\n"));
  EXPECT_THROW(static_cast<void>(runtime().stats(runtime().workers())), std::out_of_range);
}

TEST_P(Observing, ATraceShowsRunsReservationsAndArrowsWithTheirReasons) {
  EXPECT_THROW(static_cast<void>(runtime().stop_trace()), std::logic_error);
  EXPECT_THROW(runtime().start_trace(1), std::invalid_argument);
  run([&] {
    runtime().start_trace();
    spawn({.name = awkward_name, .worker = this_fiber::worker()}, [] {
      for (int i = 0; i < 20; ++i) this_fiber::sleep_for(100us);
    }).join();
  });
  std::map<std::string, int> counts;
  const auto trace = nlohmann::json::parse(runtime().stop_trace());
  for (const auto& event : trace["traceEvents"]) {
    ++counts[event["ph"].get<std::string>() + " " + event["name"].get<std::string>()];
    if (event.value("cat", "") == "reservation") ++counts["reservation"];
  }
  EXPECT_EQ(counts["X a\"b\\c\uFFFD\uFFFD[31m<é>\uFFFD"], 21);
  EXPECT_GE(counts["s pinned"], 20);
  EXPECT_EQ(counts["f pinned"], counts["s pinned"]);
  EXPECT_GT(counts["reservation"], 0);
  EXPECT_EQ(counts["M thread_name"], (2 * runtime().workers()) + 1);
}

TEST_P(Observing, ATraceKeepsItsNewestEventsWithinItsSize) {
  runtime().start_trace(std::size_t{32} * 1024);
  run([] {
    for (int i = 0; i < scaled(50'000); ++i) this_fiber::yield();
    this_fiber::set_name("the last");
  });
  const std::string trace = runtime().stop_trace();
  EXPECT_LT(trace.size(), 64U * 1024);
  EXPECT_THAT(trace, HasSubstr("the last"));
}

TEST_P(Observing, ADumpSaysWhatEachFiberWaitsForAndWhere) {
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

TEST_P(Observing, ADumpWorksWhileEveryWorkerIsStuck) {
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
  EXPECT_THAT(runtime().dump(), HasSubstr("\"queued\": runnable"));
  released = true;
  EXPECT_EQ(queued.join(), 1);
}

TEST_P(Observing, AFiberMayDumpItself) {
  EXPECT_THAT(run([&] { return this_fiber::set_name("me"), runtime().dump(); }),
              HasSubstr("\"me\": running"));
}

TEST_P(Observing, AStallReportNamesAFiberThatHangsOnAThreadsMutex) {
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

TEST_P(Observing, ASignalPrintsTheDump) {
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

}  // namespace
}  // namespace hearth::test
