#include <gmock/gmock.h>

#include <array>
#include <memory>
#include <stdexcept>
#include <vector>

#include "support/live.hpp"

namespace hearth::test {
namespace {

using testing::HasSubstr;

HEARTH_SUITE(Tasks, 1U, 2U, 8U);

int answer() { return 42; }

TEST_P(Tasks, ReturnValuesReferencesAndMoveOnlyTypes) {
  EXPECT_EQ(run(answer), 42);
  int target = 0;
  EXPECT_EQ(&runtime().run([&]() -> int& { return target; }), &target);
  EXPECT_EQ(*run([owned = std::make_unique<int>(7)]() mutable { return std::move(owned); }), 7);
}

TEST_P(Tasks, HoldLargeAndOverAlignedCallables) {
  struct alignas(256) Big {
    std::array<int, 1000> numbers{};
  };
  Big big;
  big.numbers.back() = 5;
  EXPECT_EQ(run([big] { return reinterpret_cast<std::uintptr_t>(&big) % 256; }), 0U);
  EXPECT_EQ(run([big] { return big; }).numbers.back(), 5);
}

TEST_P(Tasks, JoinRethrows) {
  const auto fail = [] { throw std::runtime_error{"inner"}; };
  EXPECT_EQ(message_of<std::runtime_error>([&] { run([&] { spawn(fail).join(); }); }), "inner");
}

TEST_P(Tasks, ReleaseTheirCapturesWhenTheyEnd) {
  const auto shared = std::make_shared<int>();
  Task<void> task = runtime().spawn([shared] {});
  task.join();
  EXPECT_EQ(shared.use_count(), 1);
}

TEST_P(Tasks, DestructionCancelsAndWaits) {
  std::error_code seen;
  run([&] { const auto task = spawn([&] { seen = this_fiber::sleep_for(forever).error(); }); });
  EXPECT_EQ(seen, std::errc::operation_canceled);
}

TEST_P(Tasks, CancellationPassesToTheTaskBeingJoined) {
  Channel<int> started{0};
  Task<std::error_code> outer = runtime().spawn([&] {
    return spawn([&] {
             started.send(0);
             return this_fiber::sleep_for(forever).error();
           })
        .join();
  });
  started.recv();
  outer.cancel();
  EXPECT_EQ(outer.join(), std::errc::operation_canceled);
}

TEST_P(Tasks, DeadlinesNeitherInterruptAJoinNorPassToATask) {
  EXPECT_TRUE(run([] {
    const Deadline passed{0s};
    return spawn([] { return this_fiber::sleep_for(1ms); }).join();
  }));
}

TEST_P(Tasks, MisuseGivesAClearError) {
  Channel<Task<std::string>*> handle{1};
  Channel<int> tried{1};
  Task<std::string> task = runtime().spawn([&] {
    Task<std::string>* self = handle.recv().value();
    std::string message = message_of<std::logic_error>([&] { return self->join(); });
    tried.send(0);
    return message;
  });
  handle.send(&task);
  tried.recv();
  EXPECT_THAT(task.join(), HasSubstr("on itself"));
  EXPECT_FALSE(task.joinable());
  EXPECT_THAT(message_of<std::logic_error>([&] { return task.join(); }),
              HasSubstr("already joined"));
}

TEST_P(Tasks, AnExceptionThatNobodyJoinsReachesTheHandler) {
  std::atomic<int> reports = 0;
  Options with = options();
  with.on_unhandled_exception = [&](const std::exception_ptr& /*error*/) { ++reports; };
  restart(with);
  const auto fail = [] { throw std::runtime_error{"lost"}; };
  Task<void> outlives_runtime = runtime().spawn(fail);
  run([&] {
    for (int i = 0; i < 100; ++i) spawn(fail).detach();
    const auto dropped = spawn(fail);
    const auto merely_cancelled = spawn([] { this_fiber::sleep_for(forever).value(); });
    Scope unjoined;
    unjoined.spawn(fail);
  });
  stop();
  EXPECT_EQ(reports, 102);
  outlives_runtime = {};
  EXPECT_EQ(reports, 103);
}

TEST_P(Tasks, ShutdownCancelsAndWaitsForWhatIsLeft) {
  std::atomic<int> cancelled = 0;
  const auto sleeper = [&] { cancelled += this_fiber::sleep_for(forever) ? 0 : 1; };
  for (int i = 0; i < 50; ++i) {
    runtime()
        .spawn([&] {
          sleeper();
          spawn(sleeper).detach();
        })
        .detach();
  }
  stop();
  EXPECT_EQ(cancelled, 100);
}

TEST_P(Tasks, OneFiberSpawnsAMillion) {
  const int count = scaled(scaled(1'000'000));
  std::atomic<int> ran = 0;
  run([&] {
    Scope scope;
    for (int i = 0; i < count; ++i)
      scope.spawn([&] { ran.fetch_add(1, std::memory_order_relaxed); });
    scope.join();
  });
  EXPECT_EQ(ran, count);
  EXPECT_EQ(runtime().stats().finished, count + 1);
}

long sum_tree(int depth) {
  if (depth == 0) return 1;
  std::array<Task<long>, 10> children;
  for (Task<long>& child : children) child = spawn([depth] { return sum_tree(depth - 1); });
  long sum = 0;
  for (Task<long>& child : children) sum += child.join();
  return sum;
}

int descend_by_joins(int depth, Event& bottom) {
  if (depth == 0) return bottom.set(), this_fiber::sleep_for(forever) ? 0 : 1;
  return spawn({.stack_size = 64 * 1024}, [&] { return descend_by_joins(depth - 1, bottom); })
      .join();
}

TEST_P(Tasks, CancellationAndShutdownReachTheEndOfAChainOfJoins) {
  Event bottom;
  auto top = runtime().spawn([&] { return descend_by_joins(scaled(5000), bottom); });
  bottom.wait();
  top.cancel();
  EXPECT_EQ(top.join(), 1);
  bottom.reset();
  top = runtime().spawn([&] { return descend_by_joins(10, bottom); });
  bottom.wait();
  stop();
  EXPECT_EQ(top.join(), 1);
}

TEST_P(Tasks, ALoopOfJoinsStarvesNobody) {
  run([] {
    std::atomic<bool> ran = false;
    const auto other = spawn({.worker = this_fiber::worker()}, [&] { ran = true; });
    const PinGuard pin;
    while (!ran) spawn([] {}).join();
  });
}

TEST_P(Tasks, ASpawnTreeAddsUp) {
  EXPECT_EQ(run([] { return sum_tree(sanitized() ? 3 : 5); }), sanitized() ? 1000 : 100'000);
}

TEST_P(Tasks, ExceptionStateTravelsWithTheFiber) {
  struct WaitsWhileUnwinding {
    WaitsWhileUnwinding() = default;
    WaitsWhileUnwinding(const WaitsWhileUnwinding&) = delete;
    WaitsWhileUnwinding& operator=(const WaitsWhileUnwinding&) = delete;
    ~WaitsWhileUnwinding() {
      this_fiber::yield();
      EXPECT_EQ(std::uncaught_exceptions(), 1);
    }
  };
  const auto throw_twice = [](const std::string& name) {
    try {
      const WaitsWhileUnwinding guard;
      throw std::runtime_error{name};
    } catch (...) {
      this_fiber::sleep_for(10us);
      throw;
    }
  };
  run([&] {
    Scope scope;
    for (int i = 0; i < 32; ++i) {
      scope.spawn([&, name = std::to_string(i)] {
        for (int round = 0; round < 20; ++round) {
          EXPECT_EQ(message_of<std::runtime_error>([&] { throw_twice(name); }), name);
          EXPECT_EQ(std::current_exception(), nullptr);
        }
      });
    }
    scope.join();
  });
}

HEARTH_SUITE(Scopes, 1U, 2U, 8U);

TEST_P(Scopes, TheFirstExceptionCancelsTheRestAndIsRethrown) {
  std::atomic<int> cancelled = 0;
  const auto body = [&] {
    Scope scope;
    for (int i = 0; i < 10; ++i) {
      scope.spawn([&] {
        cancelled += this_fiber::sleep_for(forever) ? 0 : 1;
        throw std::runtime_error{"consequence"};
      });
    }
    scope.spawn([] { throw std::runtime_error{"cause"}; });
    scope.join();
  };
  EXPECT_EQ(message_of<std::runtime_error>([&] { run(body); }), "cause");
  EXPECT_EQ(cancelled, 10);
}

TEST_P(Scopes, JoinRethrowsACancellationThatAChildThrew) {
  const auto body = [] {
    Scope scope;
    scope.spawn([] { this_fiber::sleep_for(forever).value(); });
    scope.cancel();
    scope.join();
  };
  EXPECT_THROW(run(body), std::system_error);
}

TEST_P(Scopes, AChildCancelledBeforeItStartsStillRuns) {
  bool saw_cancellation = false;
  run([&] {
    Scope scope;
    scope.cancel();
    scope.spawn([&] { saw_cancellation = this_fiber::cancelled(); });
  });
  EXPECT_TRUE(saw_cancellation);
}

TEST_P(Scopes, CancellationReachesChildrenWhileTheOwnerWaitsForAMutex) {
  Channel<int> locked{1};
  Task<std::error_code> owner = runtime().spawn([&] {
    Mutex mutex;
    Channel<int> held{0};
    std::error_code seen;
    Scope scope;
    scope.spawn([&] {
      const std::lock_guard lock{mutex};
      held.send(0);
      locked.send(0);
      seen = this_fiber::sleep_for(forever).error();
    });
    held.recv();
    const std::lock_guard lock{mutex};
    return seen;
  });
  locked.recv();
  owner.cancel();
  EXPECT_EQ(owner.join(), std::errc::operation_canceled);
}

void nest(int depth, Channel<int>& bottom, std::atomic<int>& cancelled) {
  Scope sibling;
  sibling.spawn([&] { cancelled += this_fiber::sleep_for(forever) ? 0 : 1; });
  Scope inner;
  if (depth > 1) inner.spawn([&, depth] { nest(depth - 1, bottom, cancelled); });
  if (depth == 1) bottom.send(0);
  inner.join();
  sibling.join();
}

TEST_P(Scopes, CancellationNeedsNoStackHoweverDeepTheNesting) {
  const int depth = scaled(3000);
  Channel<int> bottom{0};
  std::atomic<int> cancelled = 0;
  Task<void> top = runtime().spawn([&] { nest(depth, bottom, cancelled); });
  bottom.recv();
  runtime().spawn({.stack_size = sanitized() ? 262144 : 16384}, [&] { top.cancel(); }).join();
  top.join();
  EXPECT_EQ(cancelled, depth);
}

TEST_P(Scopes, ChildrenInheritTheDeadline) {
  std::error_code seen;
  run([&] {
    const Deadline limit{1ms};
    Scope scope;
    scope.spawn([&] { seen = this_fiber::sleep_for(forever).error(); });
    scope.join();
  });
  EXPECT_EQ(seen, std::errc::timed_out);
}

TEST_P(Scopes, ChildrenInheritTheScopesDeadlineThoughTheirSpawnerHasNone) {
  std::error_code seen;
  run([&] {
    const Deadline limit{1ms};
    Scope scope;
    spawn([&] { scope.spawn([&] { seen = this_fiber::sleep_for(forever).error(); }); }).join();
    scope.join();
  });
  EXPECT_EQ(seen, std::errc::timed_out);
}

TEST_P(Scopes, AChildMaySpawnSiblingsButNotJoin) {
  std::string message;
  run([&] {
    Scope scope;
    scope.spawn([&] {
      scope.spawn([&] { message = message_of<std::logic_error>([&] { scope.join(); }); });
    });
    scope.join();
  });
  EXPECT_THAT(message, HasSubstr("its own scope"));
}

TEST_P(Scopes, OneOnTheHeapOutlivesItsMaker) {
  std::unique_ptr<Scope> scope = run([] { return std::make_unique<Scope>(); });
  std::error_code seen;
  scope->spawn([&] { seen = this_fiber::sleep_for(forever).error(); });
  scope.reset();
  EXPECT_EQ(seen, std::errc::operation_canceled);
}

// Its copies stand in for moves, and one of them throws each time that it is armed.
struct BrittleValue {
  explicit BrittleValue(int& countdown) : moves_until_throw{&countdown} {}
  BrittleValue(const BrittleValue& other) : moves_until_throw{other.moves_until_throw} {
    if (--*moves_until_throw == 0) throw std::range_error{"moved"};
  }
  BrittleValue& operator=(const BrittleValue&) = delete;
  ~BrittleValue() = default;

  int* moves_until_throw;
};

TEST_P(Tasks, StayJoinableIfMovingTheValueThrows) {
  const auto check = [&] {
    int countdown = 0;
    auto task = runtime().spawn([&] { return BrittleValue{countdown}; });
    first_of(task).value();
    countdown = 1;
    EXPECT_THROW(task.join(), std::range_error);
    countdown = 1;
    EXPECT_THROW(static_cast<void>(task.join_for(forever)), std::range_error);
    countdown = 2;
    EXPECT_TRUE(task.join_for(forever));
    EXPECT_FALSE(task.joinable());
  };
  check();
  run(check);
}

TEST_P(Tasks, AFutureStaysValidIfMovingTheValueThrows) {
  int countdown = 0;
  const Promise<BrittleValue> promise;
  Future<BrittleValue> future = promise.get_future();
  promise.set_value(BrittleValue{countdown});
  countdown = 1;
  EXPECT_THROW(static_cast<void>(future.get()), std::range_error);
  countdown = 1;
  EXPECT_THROW(static_cast<void>(future.try_get()), std::range_error);
  EXPECT_TRUE(future.get());
  EXPECT_FALSE(future.valid());
}

}  // namespace
}  // namespace hearth::test
