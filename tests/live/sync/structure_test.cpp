#include <sched.h>

#include <memory>
#include <vector>

#include "api/access.hpp"
#include "support/race.hpp"

namespace hearth::test {
namespace {

HEARTH_SUITE(Structure, 1U, 2U, 8U);

TEST_P(Structure, AScopeKeepsToItsLimit) {
  std::atomic<int> running = 0;
  std::atomic<int> ran = 0;
  run([&] {
    EXPECT_THROW(Scope{0}, std::invalid_argument);
    Scope scope{3};
    EXPECT_THROW(scope.spawn({.stack_size = 1}, [] {}), std::invalid_argument);
    WaitGroup three_at_once{3};
    for (int i = 0; i < 200; ++i) {
      scope.spawn([&, i] {
        EXPECT_LE(++running, 3);
        if (i < 3) three_at_once.done();
        three_at_once.wait();
        this_fiber::yield();
        --running, ++ran;
      });
    }
    scope.join();
  });
  EXPECT_EQ(ran, 200);
}

// The runtime on which a Race's subjects start their own fibers.
Runtime& helpers() {
  static Runtime runtime{Options{.workers = 1}};
  return runtime;
}

TEST_P(Structure, AWaitForRoomInAScopeRacesItsInterruptions) {
  struct Subject {
    Subject() {
      scope->spawn([this] { finish.wait(); });
    }
    std::error_code wait() {
      const Result<void> started = scope->spawn([] {});
      seen = started.has_value();
      return started.error();
    }
    void supply() { finish.set(); }
    bool take_leftover(bool /*expected*/) { return !seen && !wait(); }
    Event finish;
    bool seen = false;
    std::unique_ptr<Scope> scope = helpers().run([] { return std::make_unique<Scope>(1); });
  };
  Race<Subject>{runtime()}.run();
}

struct TaskSubject {
  void supply() { finish.set(); }
  bool take_leftover(bool /*expected*/) { return task.joinable() && task.join(); }
  Event finish;
  Task<bool> task = helpers().spawn([this] { return finish.wait().has_value(); });
};

TEST_P(Structure, ATimedJoinRacesItsInterruptionsAndLeavesTheTaskRunning) {
  struct Subject : TaskSubject {
    std::error_code wait() { return task.join_for(forever).error(); }
  };
  Race<Subject>{runtime()}.run();
}

TEST_P(Structure, ATimedJoinGivesATasksOwnError) {
  auto failed = runtime().spawn([] { return Result<int>{std::errc::broken_pipe}; });
  EXPECT_EQ(failed.join_for(forever).error(), std::errc::broken_pipe);
  EXPECT_FALSE(failed.joinable());
}

TEST_P(Structure, FirstOfRacesItsInterruptions) {
  struct Subject : TaskSubject {
    std::error_code wait() {
      return first_of(slow, task)
          .transform([&](std::size_t first) { EXPECT_TRUE(first == 1 && task.join()); })
          .error();
    }
    Task<void> slow = helpers().spawn([] { this_fiber::sleep_for(forever); });
  };
  Race<Subject>{runtime()}.run();
}

TEST_P(Structure, FirstOfCancelsTheLosersAndExcusesTheirExceptions) {
  std::atomic<int> cancelled = 0;
  EXPECT_EQ(run([&] {
              std::vector<Task<int>> attempts;
              EXPECT_THROW(first_of(attempts), std::logic_error);
              for (int i = 0; i < 4; ++i) {
                attempts.push_back(spawn([&, i] {
                  if (this_fiber::sleep_for(i == 2 ? 1ms : std::chrono::milliseconds{forever}))
                    return i;
                  ++cancelled;
                  throw std::runtime_error{"lost"};
                }));
              }
              const std::size_t winner = first_of(attempts).value();
              while (cancelled < 3) this_fiber::sleep_for(100us);
              return attempts[winner].join();
            }),
            2);
}

TEST_P(Structure, AShieldLetsCleanUpWaitAndThenRestoresTheCancellation) {
  const auto clean_up = [] {
    const Deadline passed{0s};
    {
      const Shield shield;
      EXPECT_FALSE(this_fiber::cancelled());
      EXPECT_TRUE(this_fiber::sleep_for(100us));
      EXPECT_TRUE(spawn([] { return this_fiber::sleep_for(100us); }).join());
      Scope scope;
      scope.spawn([] { EXPECT_TRUE(this_fiber::sleep_for(100us)); });
      scope.join();
      const Deadline limit{100us};
      EXPECT_EQ(this_fiber::sleep_for(forever).error(), std::errc::timed_out);
    }
    return this_fiber::sleep_for(forever).error();
  };
  Task<std::error_code> task =
      runtime().spawn([&] { return this_fiber::sleep_for(forever), clean_up(); });
  task.cancel();
  EXPECT_EQ(task.join(), std::errc::operation_canceled);
}

TEST_P(Structure, ACancellationDuringAShieldedWaitIsKeptForLater) {
  Channel<int> channel{0};
  Task<bool> task = runtime().spawn([&] {
    {
      const Shield shield;
      channel.send(0);
      EXPECT_EQ(channel.recv(), 1);
    }
    return this_fiber::cancelled();
  });
  channel.recv();
  task.cancel();
  channel.send(1);
  EXPECT_TRUE(task.join());
}

TEST_P(Structure, FiberLocalsAndNamesFollowTheirFibers) {
  const auto token = std::make_shared<int>();
  const FiberLocal<std::shared_ptr<int>> held{[&] { return std::shared_ptr<int>{token}; }};
  const FiberLocal<int> number;
  *number = -1;
  run([&] {
    EXPECT_EQ(this_fiber::name(), "");
    EXPECT_THROW(this_fiber::set_name(std::string(257, 'x')), std::invalid_argument);
    Scope scope;
    for (int i = 0; i < 30; ++i) {
      scope.spawn({.name = "child " + std::to_string(i)}, [&, i] {
        EXPECT_EQ(*held, token);
        for (int step = 0; step < 20; ++step, *number += i) {
          ASSERT_EQ(*number, step * i);
          this_fiber::sleep_for(5us);
        }
        EXPECT_EQ(this_fiber::name(), "child " + std::to_string(i));
      });
    }
    scope.join();
  });
  EXPECT_EQ(token.use_count(), 1);
  EXPECT_EQ(*number, -1);
}

TEST_P(Structure, ATickerNeitherDriftsNorLosesTicks) {
  std::atomic<detail::Instant> now{detail::Instant{1s}};
  Options with = options();
  with.policy = Policy::parse("default,spin=off");
  const auto manual = detail::RuntimeAccess::with_clock(with, detail::Clock{&now});
  const auto advance = [&](std::chrono::nanoseconds span) { now = now.load() + span; };
  manual->run([&] {
    EXPECT_THROW(Ticker{0s}, std::invalid_argument);
    Ticker ticker{1ms};
    advance(3500us);
    EXPECT_EQ(ticker.wait(), 3U);
    {
      const Deadline limit{100us};
      const auto clock = spawn([&] { advance(100us); });
      EXPECT_EQ(ticker.wait().error(), std::errc::timed_out);
    }
    auto waiter = spawn([&] { return ticker.wait(); });
    waiter.cancel();
    EXPECT_EQ(waiter.join().error(), std::errc::operation_canceled);
    waiter = spawn([&] { return ticker.wait(); });
    advance(400us);  // to exactly four periods
    EXPECT_EQ(waiter.join(), 1U);
  });
}

HEARTH_SUITE(Blocking, 1U, 2U, 8U);

int usable_cpus() {
  cpu_set_t mask;
  ::sched_getaffinity(0, sizeof mask, &mask);
  return CPU_COUNT(&mask);
}

TEST_P(Blocking, RunsUnpinnedAndReturnsValuesErrorsAndExceptions) {
  run([all = usable_cpus()] {
    EXPECT_EQ(blocking(usable_cpus), all);
    EXPECT_EQ(blocking(this_fiber::is_fiber), false);
    EXPECT_EQ(*blocking([] { return std::make_unique<int>(3); }).value(), 3);
    EXPECT_EQ(blocking([] { return Result<int>{std::errc::io_error}; }).error(),
              std::errc::io_error);
    EXPECT_THROW(blocking([] { throw std::range_error{""}; }), std::range_error);
  });
  EXPECT_EQ(blocking([] { return 1; }), 1);
}

TEST_P(Blocking, IsBoundedAndInterruptedOnlyBeforeItStarts) {
  Options with = options();
  with.blocking_threads = 2;
  restart(with);
  std::atomic<int> started = 0;
  std::atomic<bool> released = false;
  const auto call = [&] { return blocking([&] { ++started, hold_until(released); }).error(); };
  std::array running{runtime().spawn(call), runtime().spawn(call)};
  hold_until([&] { return started == 2; });
  run([&] {
    const Deadline limit{1ms};
    EXPECT_EQ(call(), std::errc::timed_out);
  });
  EXPECT_TRUE(run([&] { return resolve("localhost:80"); })) << "lookups have their own threads";
  Task<std::error_code> queued = runtime().spawn(call);
  queued.cancel();
  running[0].cancel();
  EXPECT_EQ(queued.join(), std::errc::operation_canceled);
  EXPECT_EQ(running[0].join_for(1ms).error(), std::errc::timed_out);
  released = true;
  for (auto& task : running) EXPECT_EQ(task.join(), std::error_code{});
  EXPECT_EQ(started, 2);
}

TEST_P(Blocking, ACallThatRacesACancellationRunsExactlyIfItSucceeds) {
  for (int round = 0; round < 100; ++round) {
    bool ran = false;
    auto task = runtime().spawn([&] { return blocking([&] { ran = true; }); });
    compute_for(round * 1us);
    task.cancel();
    const bool succeeded = task.join().has_value();
    ASSERT_EQ(succeeded, ran);
  }
}

TEST(BlockingPool, ShrinksWhenIdleAndGrowsAgain) {
  Runtime runtime{Options{.workers = 1}};
  runtime.run([] {
    std::atomic<int> started = 0;
    Scope scope;
    for (int i = 0; i < 5; ++i) {
      scope.spawn([&] { blocking([&] { ++started, hold_until([&] { return started == 5; }); }); });
    }
    scope.join();
  });
  EXPECT_LE(runtime.blocking_stats().threads, 5U);
  while (runtime.blocking_stats().threads != 0) std::this_thread::sleep_for(20ms);
  EXPECT_EQ(runtime.run([] { return blocking([] { return 1; }); }), 1);
}

HEARTH_SUITE(ReturnedErrors, 1U, 2U, 8U);

Result<void> sleep_until_interrupted() { return this_fiber::sleep_for(forever); }

std::error_code error_of_joining(Scope& scope) {
  try {
    scope.join();
    return {};
  } catch (const std::system_error& error) {
    return error.code();
  }
}

TEST_P(ReturnedErrors, FailTheScopeAndCancelTheSiblings) {
  run([] {
    Scope scope;
    scope.spawn([]() -> Result<int> { return 1; });
    EXPECT_FALSE(error_of_joining(scope));
    scope.spawn(sleep_until_interrupted);
    scope.spawn([] { sleep_until_interrupted().value(); });
    scope.spawn([]() -> Result<int> { return std::errc::io_error; });
    EXPECT_EQ(error_of_joining(scope), std::errc::io_error);
  });
}

TEST_P(ReturnedErrors, AreOutrankedByAnExceptionAndOutrankACancellation) {
  run([] {
    Scope scope;
    scope.spawn([]() -> Result<void> { return std::errc::io_error; });
    scope.spawn([] {
      if (!sleep_until_interrupted()) throw std::range_error{"later"};
    });
    EXPECT_THROW(scope.join(), std::range_error);

    Scope cancelled;
    cancelled.cancel();
    cancelled.spawn([] { sleep_until_interrupted().value(); });
    cancelled.spawn([]() -> Result<void> { return std::errc::io_error; });
    EXPECT_EQ(error_of_joining(cancelled), std::errc::io_error);
  });
}

TEST_P(ReturnedErrors, AreDroppedIfNobodyJoins) {
  Options with = options();
  with.on_unhandled_exception = [](const std::exception_ptr& /*exception*/) { ADD_FAILURE(); };
  restart(with);
  run([] {
    Scope scope;
    scope.spawn(sleep_until_interrupted);
    scope.spawn([]() -> Result<void> { return std::errc::io_error; });
  });
  const Task<void> dropped = runtime().spawn([] {
    Scope scope;
    scope.spawn([]() -> Result<void> { return std::errc::timed_out; });
    scope.join();
  });
}

TEST_P(ReturnedErrors, DoNotIncludeTheCancellationThatWasAskedFor) {
  run([] {
    Scope scope;
    scope.spawn(sleep_until_interrupted);
    scope.spawn([] {
      Scope inner;
      inner.spawn(sleep_until_interrupted);
      inner.join();
    });
    scope.cancel();
    EXPECT_FALSE(error_of_joining(scope));
  });
}

TEST_P(ReturnedErrors, TellThatADeadlineOrTheOwnersCancellationCutTheWorkShort) {
  const auto work = [] {
    Scope scope;
    scope.spawn(sleep_until_interrupted);
    return error_of_joining(scope);
  };
  auto owner = runtime().spawn(work);
  owner.cancel();
  EXPECT_EQ(owner.join(), std::errc::operation_canceled);
  EXPECT_EQ(runtime().spawn({.deadline = Clock::now()}, work).join(), std::errc::timed_out);
}

}  // namespace
}  // namespace hearth::test
