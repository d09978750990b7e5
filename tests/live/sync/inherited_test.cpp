// Values that follow a request into its fibers and blocking calls.
#include <memory>

#include "support/live.hpp"
#include "support/sandbox.hpp"

namespace hearth::test {
namespace {

constinit const Inherited<int> request_number;

int seen_request() { return request_number.get() != nullptr ? *request_number.get() : 0; }

HEARTH_SUITE(Inheriting, 1U, 2U);

TEST_P(Inheriting, GuardsNestAndVariablesAreApart) {
  const auto check = [] {
    const Inherited<int> other;
    const auto outer = request_number.set(1);
    EXPECT_EQ(other.get(), nullptr);
    const auto beside = other.set(5);
    {
      const auto inner = request_number.set(2);
      EXPECT_EQ(seen_request(), 2);
      const auto hidden = request_number.set_shared(nullptr);
      EXPECT_EQ(request_number.share(), nullptr);
      EXPECT_EQ(*other.get(), 5);
    }
    EXPECT_EQ(seen_request(), 1);
  };
  check();
  EXPECT_EQ(seen_request(), 0);
  run(check);
}

TEST_P(Inheriting, EveryKindOfSpawnAndBlockingCallSeesTheValue) {
  BlockingPool pool{{.name = "db"}};
  const auto guard = request_number.set(1);
  const int* const original = request_number.get();
  const auto check = [&] { EXPECT_EQ(request_number.get(), original); };
  pool.run(check).value();
  run([&] {
    check();
    spawn({.name = "named"}, [&] { spawn(check).join(); }).join();
    blocking(check).value();
    pool.run([&] { run(check); }).value();
    Scope scope;
    scope.spawn(check);
    std::jthread{[&] {
      const auto threads_own = request_number.set(2);
      scope.spawn([] { EXPECT_EQ(seen_request(), 2); });
    }}.join();
    scope.join();
  });
}

TEST_P(Inheriting, NeitherAParentNorAnOlderFiberSeesAValue) {
  run([] {
    Event is_set;
    Event was_read;
    Task<void> child = spawn([&] {
      const auto guard = request_number.set(1);
      is_set.set();
      was_read.wait().value();
      EXPECT_EQ(seen_request(), 1);
    });
    is_set.wait().value();
    EXPECT_EQ(seen_request(), 0);
    const auto guard = request_number.set(2);
    was_read.set();
    child.join();
  });
}

TEST_P(Inheriting, ADetachedFiberKeepsTheValueUntilItEnds) {
  Event setter_has_gone;
  std::atomic<int> seen = 0;
  const std::weak_ptr<const int> value = run([&] {
    const auto guard = request_number.set(1);
    spawn([&] { setter_has_gone.wait(), seen = seen_request(); }).detach();
    return request_number.share();
  });
  EXPECT_FALSE(value.expired());
  setter_has_gone.set();
  hold_until([&] { return value.expired() && seen != 0; });
  EXPECT_EQ(seen, 1);
}

TEST_P(Inheriting, AValueOutlastsLocalsButNotItsFiberAndMayWaitAsItGoes) {
  struct ReadsAtItsEnd {
    ~ReadsAtItsEnd() { EXPECT_EQ(seen_request(), 1); }
  };
  const FiberLocal<ReadsAtItsEnd> local;
  Event setter_has_gone;
  Event destroyed;
  const auto destroy = [&](const int* value) {
    EXPECT_EQ(seen_request(), 0);
    this_fiber::sleep_for(1ms);
    delete value;
    destroyed.set();
  };
  const Task<void> unjoined = run([&] {
    const auto guard = request_number.set_shared({new int{1}, destroy});
    return spawn([&] { setter_has_gone.wait(), static_cast<void>(*local); });
  });
  setter_has_gone.set();
  destroyed.wait().value();
}

TEST_P(Inheriting, AFiberDoesNotKeepAValueThatItsSpawnerHadReplaced) {
  std::weak_ptr<const int> replaced;
  const Task<void> heir = run([&] {
    const Inherited<int> other;
    const auto first = request_number.set(1);
    replaced = request_number.share();
    const auto between = other.set(5);
    const auto second = request_number.set(2);
    return spawn([] { this_fiber::sleep_for(forever); });
  });
  EXPECT_TRUE(replaced.expired());
}

TEST_P(Inheriting, APoolsThreadKeepsNothingForItsNextCall) {
  BlockingPool pool{{.name = "db", .threads = 1}};
  const std::weak_ptr<const int> value = run([&] {
    const auto guard = request_number.set(1);
    const Deadline limit{forever};
    return pool.run([] { return request_number.share(); }).value();
  });
  EXPECT_TRUE(value.expired());
  EXPECT_EQ(pool.run(seen_request), 0);
  EXPECT_FALSE(pool.run(Deadline::current).value());
}

TEST_P(Inheriting, AServersHandlersStartWithNoValue) {
  TcpListener listener = TcpListener::bind("127.0.0.1:0").value();
  Server server{{.max_connections = 1}};
  Channel<int> seen{unbounded};
  auto serving = runtime().spawn([&] {
    const auto callers = request_number.set(1);
    const Result<void> served = server.serve(listener, [&](const TcpStream&) {
      const int at_first = seen_request();
      const auto own = request_number.set(2);
      seen.send(at_first).value();
    });
    return served ? seen_request() : -1;
  });
  for (int i = 0; i < 3; ++i) {
    const TcpStream client = TcpStream::connect(listener.local_address()).value();
    EXPECT_EQ(seen.recv(), 0);
  }
  server.shutdown();
  EXPECT_EQ(serving.join(), 1);
}

TEST(InheritingDeathTest, AGuardThatEndsOutOfTurnIsNamed) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto program = [] {
    const auto* older = new auto(request_number.set(1));
    const auto newer = request_number.set(2);
    delete older;
  };
  EXPECT_DEATH(program(), "guard ended before a newer one");
}

}  // namespace
}  // namespace hearth::test
