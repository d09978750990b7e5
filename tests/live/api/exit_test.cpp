// How a process ends, and when an exception that nobody joined ends it.
#include <cstdio>
#include <stdexcept>

#include "support/live.hpp"
#include "support/sandbox.hpp"

namespace hearth::test {
namespace {

constexpr int exit_status = 7;

[[noreturn]] void leave() { std::exit(exit_status); }  // NOLINT(concurrency-mt-unsafe)

Runtime& static_runtime(const Options& options = {.workers = 2}) {
  static Runtime runtime{options};
  return runtime;
}

class ExitDeathTest : public testing::Test {
 protected:
  static void expect_exit(const std::function<void()>& program, const char* output = "") {
    GTEST_FLAG_SET(death_test_style, "threadsafe");
    EXPECT_EXIT(program(), testing::ExitedWithCode(exit_status), output);
  }
};

TEST_F(ExitDeathTest, WorksOnAFiberAndInsideBlockingThoughTheRuntimeIsStatic) {
  expect_exit([] { static_runtime().run(leave); });
  expect_exit([] { static_runtime().run([] { return blocking(leave); }); });
}

TEST_F(ExitDeathTest, WorksInAStallHandler) {
  expect_exit([] {
    static_runtime(
        {.workers = 1, .stall_limit = 1ms, .on_stall = [](const FiberInfo&) { leave(); }})
        .run([] { hold_until([] { return false; }); });
  });
}

TEST_F(ExitDeathTest, WaitsForNoStaticOwnerOfAFiberThatWaitsForTheCaller) {
  expect_exit([] {
    static Event ready;
    static const Task<void> parent = static_runtime().spawn([] {
      ready.wait();
      static Runtime other{{.workers = 1}};
      static Scope scope;
      scope.spawn([] { other.run([] { return blocking(leave); }); });
      scope.join();
    });
    ready.set();
    Event{}.wait();
  });
}

TEST_F(ExitDeathTest, CancelsNoFiberSoThatMainDoesNotRaceIt) {
  expect_exit([] {
    std::atexit([] { std::this_thread::sleep_for(50ms); });
    static_runtime().run([] {
      spawn(leave).detach();
      Event{}.wait();
    });
    std::_Exit(0);
  });
}

TEST_F(ExitDeathTest, ItsHandlersStillWaitForTheFibersThatTheyStart) {
  const auto handler = [] {
    std::atomic<int> ended = 0;
    const auto wait = [&] { Event{}.wait(), ++ended; };
    {
      Runtime own{{.workers = 1}};
      own.spawn(wait).detach();
      const Task<void> task = spawn(wait);
      Scope scope;
      scope.spawn(wait);
    }
    static_cast<void>(std::fprintf(stderr, "%d ended", ended.load()));
  };
  expect_exit(
      [=] {
        Runtime& runtime = static_runtime();
        std::atexit(handler);
        runtime.run(leave);
      },
      "3 ended");
}

// The spin lock stands for one that a worker held at the fork.
TEST_F(ExitDeathTest, InAForkedChildNoDestructorWaitsForAThreadOfTheParent) {
  if (detail::sanitizers::has_tsan() || emulated())
    GTEST_SKIP() << "they add a thread to the child";
  expect_exit([] {
    detail::SpinLock lock;
    lock.lock();
    detail::WaitQueue{}.abandon(lock);
    leave();
  });
}

void fail_second() { throw std::range_error{"the second"}; }

// Each drops a failure of fail_second() because of an exception of its own.
void fail_twice_in_each_way(Runtime& runtime) {
  const auto with_task = [&] {
    const Task<void> task = runtime.spawn(fail_second);
    throw std::length_error{""};
  };
  const auto with_scope = [] {
    Scope scope;
    scope.spawn(fail_second);
    throw std::length_error{""};
  };
  const auto two_levels_down = [] {
    Event has_child;
    const Task<void> task = spawn([&] {
      const Task<void> child = spawn(fail_second);
      has_child.set();
      this_fiber::sleep_for(forever);
    });
    has_child.wait();
    throw std::length_error{""};
  };
  EXPECT_THROW(runtime.run(two_levels_down), std::length_error);
  EXPECT_THROW(with_task(), std::length_error);
  EXPECT_THROW(runtime.run(with_task), std::length_error);
  EXPECT_THROW(runtime.run(with_scope), std::length_error);
  EXPECT_THROW(runtime.run([task = runtime.spawn(fail_second)] { throw std::length_error{""}; }),
               std::length_error);
}

TEST_F(ExitDeathTest, AFailureDroppedByAnOwnerThatFailsIsReportedAndTheProcessLives) {
  expect_exit(
      [] {
        Runtime runtime{{.workers = 1}};
        fail_twice_in_each_way(runtime);
        std::_Exit(HasFailure() ? 1 : exit_status);
      },
      "(.*its owner had one too: the second){5}");
}

TEST(UnhandledExceptions, AUsersHandlerStillGetsOneThatAFailingOwnerDrops) {
  std::atomic<int> calls = 0;
  Runtime runtime{{.workers = 1, .on_unhandled_exception = [&](const auto&) { ++calls; }}};
  fail_twice_in_each_way(runtime);
  EXPECT_EQ(calls, 5);
}

}  // namespace
}  // namespace hearth::test
