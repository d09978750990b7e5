// How a ConnectionPool gets over late replies, slow connects and failovers.
#include <gmock/gmock.h>
#include <sys/resource.h>

#include <hearth/connection_pool.hpp>
#include <stdexcept>
#include <vector>

#include "support/live.hpp"
#include "support/sandbox.hpp"

namespace hearth::test {
namespace {

using this_fiber::sleep_for;

// A connection is its number, from 1. Time is virtual.
class PoolRecovery : public testing::Test {
 protected:
  using Pool = ConnectionPool<int>;

  static Result<int> number(int connection) { return connection; }

  static Result<int> number_within(Pool& pool, std::chrono::milliseconds timeout) {
    const Deadline limit{timeout};
    return pool.use(number);
  }

  static void warm(Pool& pool, std::size_t count) {
    std::vector<Pool::Lease> leases;
    while (leases.size() < count) leases.push_back(pool.acquire().value());
    for (Pool::Lease& lease : leases) lease.put_back();
  }

  static void miss_a_reply() {
    const Deadline limit{1ms};
    EXPECT_FALSE(Event{}.wait());
  }

  Pool make_pool(const ConnectionPoolOptions& options, std::function<bool(int&)> check = nullptr) {
    const auto connect = [this] {
      return sleep_for(connect_time).transform([this] { return ++made; });
    };
    return {connect, std::move(check), options};
  }

  // Those that were made before the failover never answer.
  [[nodiscard]] Result<void> ask(int connection) const {
    return sleep_for(connection > last_dead ? 1ms : forever);
  }

  int failures_of(Pool& pool, int requests) const {
    int failures = 0;
    for (int i = 0; i < requests; ++i) {
      const Deadline limit{1s};
      if (!pool.use([this](int connection) { return ask(connection); })) ++failures;
    }
    return failures;
  }

  std::chrono::milliseconds connect_time = 1ms;
  int made = 0;
  int last_dead = 0;
  Runtime runtime{{.virtual_time = VirtualTime{}}};
};

TEST_F(PoolRecovery, AConnectionIsNotLentAgainAfterAnyWaitWasCutShort) {
  runtime.run([&] {
    Pool pool = make_pool({});
    EXPECT_TRUE(pool.use([](int) { return miss_a_reply(), Result<void>{}; }));
    EXPECT_TRUE(pool.use_with_retry([](int) { return blocking(miss_a_reply); }));
    Pool::Lease lease = pool.acquire().value();
    EXPECT_FALSE(Event{}.wait_for(1ms));
    lease.put_back();
    EXPECT_EQ(pool.stats().discarded, 3U);

    EXPECT_TRUE(pool.use([](int) { return sleep_for(1ms); }));
    EXPECT_TRUE(pool.use([](int) { return blocking([] {}); }));
    EXPECT_EQ(pool.use(number), 4);
  });
}

TEST_F(PoolRecovery, AConnectionIsNotLentAgainAfterATaskWasCutShortWhetherJoinedOrDropped) {
  runtime.run([&] {
    Pool pool = make_pool({});
    EXPECT_TRUE(pool.use([](int) { return spawn(miss_a_reply).join(), Result<void>{}; }));
    EXPECT_EQ(pool.stats().discarded, 1U);
    EXPECT_TRUE(pool.use([](int) {
      const Task<void> dropped = spawn([] { EXPECT_FALSE(Event{}.wait()); });
      return sleep_for(1ms);
    }));
    EXPECT_EQ(pool.stats().discarded, 2U);
  });
}

TEST_F(PoolRecovery, ARoutineWaitCostsItsConnectionOnlyIfADeadlineEndsIt) {
  runtime.run([&] {
    Pool pool = make_pool({});
    const auto discarded_after = [&](std::chrono::milliseconds wait) {
      EXPECT_TRUE(pool.use([&](int) {
        const Deadline limit{10ms};
        const detail::RoutineTimeouts routine;
        EXPECT_FALSE(Event{}.wait_for(wait));
        return Result<void>{};
      }));
      return pool.stats().discarded;
    };
    EXPECT_EQ(discarded_after(1ms), 0U);
    EXPECT_EQ(discarded_after(1s), 1U);
  });
}

TEST_F(PoolRecovery, ACheckThatWasCutShortHasFailed) {
  runtime.run([&] {
    Pool pool = make_pool({}, [](int) { return miss_a_reply(), true; });
    EXPECT_EQ(pool.use(number), 1);
    EXPECT_EQ(pool.use(number), 2);
  });
}

TEST_F(PoolRecovery, ALongWaitForABlockingThreadCostsNoConnection) {
  BlockingPool driver{{.name = "driver", .threads = 1}};
  const std::jthread hog{[&] {
    driver
        .run([&] {
          hold_until([&] { return driver.stats().queued == 1; });
          std::this_thread::sleep_for(150ms);
        })
        .value();
  }};
  hold_until([&] { return driver.stats().running == 1; });
  Pool pool{[] { return 1; }, nullptr};
  EXPECT_TRUE(pool.use([&](int) { return driver.run([] {}); }));
  EXPECT_EQ(pool.stats().idle, 1U);
}

TEST_F(PoolRecovery, AConnectOutlastsItsCallerAndServesTheNext) {
  connect_time = 80ms;
  runtime.run([&] {
    Pool pool = make_pool({.max_connections = 1});
    EXPECT_EQ(number_within(pool, 50ms).error(), std::errc::timed_out);
    EXPECT_EQ(number_within(pool, 50ms), 1);
    EXPECT_EQ(pool.stats().connects, 1U);
  });
}

TEST_F(PoolRecovery, ACallerTakesAConnectionThatComesBackWhileItsOwnIsBeingMade) {
  runtime.run([&] {
    Pool pool = make_pool({.max_waiters = 0});
    Pool::Lease lease = pool.acquire().value();
    connect_time = 9s;
    auto second = spawn([&] { return pool.use(number); });
    sleep_for(10ms).value();
    EXPECT_EQ(pool.stats().waiting, 0U);
    lease.put_back();
    EXPECT_EQ(second.join(), 1);
    sleep_for(2min).value();
    EXPECT_EQ(pool.stats().idle, 2U);
  });
}

TEST_F(PoolRecovery, HungConnectsEndAtTheirLimitAndAWaiterBeginsAnother) {
  connect_time = forever;
  runtime.run([&] {
    Pool pool = make_pool({.max_connections = 2, .max_connect_time = 5s});
    for (int i = 0; i < 4; ++i) EXPECT_EQ(number_within(pool, 1s).error(), std::errc::timed_out);
    EXPECT_EQ(pool.stats().connects, 2U);
    connect_time = 1ms;
    EXPECT_EQ(number_within(pool, 1500ms), 1);
    connect_time = 8s;
    const Result<Pool::Lease> first = pool.acquire();
    EXPECT_EQ(number_within(pool, 20s), 2) << "a later deadline holds for the attempt";
  });
}

TEST_F(PoolRecovery, AHungConnectEndsAtItsLimitOnceItsCallerHasLeft) {
  runtime.run([&] {
    for (const std::chrono::seconds timeout : {1s, 60s}) {
      Pool pool = make_pool({.max_connections = 1, .max_connect_time = 5s});
      const auto began = RuntimeClock::now();
      connect_time = forever;
      auto first = spawn([&] { return pool.use(number); });
      sleep_for(1ms).value();
      connect_time = 0ms;
      auto second = spawn([&] { return number_within(pool, 1h); });
      sleep_for(timeout).value();
      first.cancel();
      EXPECT_EQ(first.join().error(), std::errc::operation_canceled);
      EXPECT_TRUE(second.join());
      EXPECT_EQ(std::chrono::floor<std::chrono::seconds>(RuntimeClock::now() - began),
                std::max(timeout, 5s));
    }
  });
}

TEST_F(PoolRecovery, AHungConnectEndsThoughItsPlainThreadWasServedAndNobodyWaits) {
  Event has_begun;
  Event has_ended;
  const auto connect = [&]() -> Result<int> {
    if (++made == 1) return 1;
    has_begun.set();
    const std::error_code error = Event{}.wait().error();
    has_ended.set();
    return error;
  };
  Pool pool{connect, nullptr, {.max_connect_time = 20ms}};
  Pool::Lease lease = pool.acquire().value();
  const std::jthread second{[&] { EXPECT_EQ(pool.use(number), 1); }};
  has_begun.wait().value();
  lease.put_back();
  EXPECT_TRUE(has_ended.wait());
}

TEST_F(PoolRecovery, AShieldedCallerConnectsWhileItsRuntimeEnds) {
  Pool pool = make_pool({});
  int connection = 0;
  {
    Runtime ending{{.workers = 1}};
    const auto say_goodbye = [&] {
      EXPECT_FALSE(Event{}.wait());
      const Shield shield;
      connection = pool.use(number).value_or(0);
    };
    ending.spawn(say_goodbye).detach();
  }
  EXPECT_EQ(connection, 1);
}

TEST_F(PoolRecovery, AConnectsFailureReachesOnlyTheCallerThatBeganIt) {
  runtime.run([&] {
    const auto connect = [&]() -> Result<int> {
      sleep_for(80ms).value();
      if (++made == 1) throw std::range_error{"connect"};
      return made;
    };
    Pool pool{connect, nullptr, {.max_connections = 1}};
    EXPECT_EQ(number_within(pool, 50ms).error(), std::errc::timed_out);
    EXPECT_EQ(pool.use(number), 2);
  });
}

TEST_F(PoolRecovery, ACallerWhoseConnectionFailsItsCheckKeepsItsTurn) {
  runtime.run([&] {
    Pool pool =
        make_pool({.max_connections = 1}, [](int idle) { return sleep_for(5ms) && idle > 1; });
    warm(pool, 1);
    std::vector<int> order;
    Scope scope;
    for (int who = 1; who <= 3; ++who) {
      scope.spawn([&, who] {
        pool.use([&](int) { return order.push_back(who), Result<void>{}; }).value();
      });
      sleep_for(1ms).value();
    }
    scope.join();
    EXPECT_THAT(order, testing::ElementsAre(1, 2, 3));
  });
}

TEST_F(PoolRecovery, ItsEndCancelsItsAttemptsAndWaitsForThem) {
  runtime.run([&] {
    std::error_code outcome;
    {
      Pool pool{[&] { return outcome = sleep_for(forever).error(), 1; }, nullptr};
      EXPECT_FALSE(number_within(pool, 1ms));
    }
    EXPECT_EQ(outcome, std::errc::operation_canceled);
  });
}

TEST_F(PoolRecovery, NoPlaceIsLostToAFailedSpawnOrToARuntimesEnd) {
  Pool pool = make_pool({.max_connections = 1, .max_waiters = 0});
  Runtime{{.workers = 1, .max_fibers = 1}}.run(
      [&] { EXPECT_EQ(pool.use(number).error(), std::errc::resource_unavailable_try_again); });
  connect_time = forever;
  Runtime{{.virtual_time = VirtualTime{}}}.run([&] { EXPECT_FALSE(number_within(pool, 1ms)); });
  connect_time = 1ms;
  EXPECT_EQ(runtime.run([&] { return pool.use(number); }), 1);
  EXPECT_EQ(pool.stats().refused, 0U);
}

TEST_F(PoolRecovery, APlainThreadsConnectOutlastsItToo) {
  Event may_finish;
  const auto connect = [&] { return may_finish.wait().transform([&] { return ++made; }); };
  Pool pool{connect, nullptr, {.max_connections = 1, .max_connect_time = forever}};
  while (pool.stats().connects == 0)
    EXPECT_EQ(number_within(pool, 5ms).error(), std::errc::timed_out);
  may_finish.set();
  EXPECT_EQ(pool.use(number), 1);
  EXPECT_EQ(pool.stats().connects, 1U);
}

TEST_F(PoolRecovery, ItsEndCancelsAPlainThreadsConnectToo) {
  std::atomic<bool> has_begun = false;
  std::error_code outcome;
  {
    const auto connect = [&] { return has_begun = true, outcome = Event{}.wait().error(), 1; };
    Pool pool{connect, nullptr, {.max_connections = 1, .max_connect_time = forever}};
    while (!has_begun) EXPECT_FALSE(number_within(pool, 5ms));
  }
  EXPECT_EQ(outcome, std::errc::operation_canceled);
}

TEST_F(PoolRecovery, AFailoverCostsThreeRequestsWhateverTheCheck) {
  const std::vector<std::function<bool(int&)>> checks{
      nullptr, [](int) { return true; }, [&](int idle) { return ask(idle).has_value(); }};
  runtime.run([&] {
    for (const auto& check : checks) {
      Pool pool = make_pool({}, check);
      warm(pool, 64);
      last_dead = made;
      EXPECT_EQ(failures_of(pool, 100), 3);
      EXPECT_EQ(pool.stats().open, 1U);
    }
  });
}

TEST_F(PoolRecovery, AFailoverCostsConcurrentCallersAboutOneRequestEach) {
  runtime.run([&] {
    Pool pool = make_pool({});
    warm(pool, 64);
    last_dead = made;
    int failures = 0;
    Scope scope;
    for (int i = 0; i < 8; ++i) scope.spawn([&] { failures += failures_of(pool, 50); });
    scope.join();
    EXPECT_LE(failures, 8 + 2);
  });
}

TEST_F(PoolRecovery, CancelledCallersAreNoSignOfAFailover) {
  runtime.run([&] {
    Pool pool = make_pool({});
    warm(pool, 64);
    for (int i = 0; i < 5; ++i) {
      const auto loser =
          spawn([&] { return pool.use([](int) { return this_fiber::sleep_for(1h); }); });
      this_fiber::sleep_for(1ms);
    }
    EXPECT_EQ(pool.stats().idle, 59U);
    EXPECT_EQ(pool.stats().dead, 0U);
  });
}

TEST_F(PoolRecovery, OccasionalSlowQueriesCostOnlyTheirOwnConnections) {
  runtime.run([&] {
    Pool pool = make_pool({});
    warm(pool, 64);
    for (int i = 0; i < 100; ++i) {
      const Deadline limit{1s};
      EXPECT_EQ(pool.use([&](int) { return sleep_for(i % 5 < 2 ? forever : 1ms); }).has_value(),
                i % 5 >= 2);
    }
    EXPECT_EQ(pool.stats().dead, 0U);
    EXPECT_EQ(pool.stats().idle, 24U);
  });
}

TEST(PoolWithoutMemory, LosesNoPlaceToAConnectThatGetsNoStack) {
  if (!can_limit_address_space()) GTEST_SKIP() << "the address space cannot be limited";
  in_own_process([] {
    constexpr std::size_t huge = std::size_t{1} << 30U;
    ConnectionPool<int> pool{[] { return 1; }, nullptr, {.max_connections = 1, .max_waiters = 0}};
    Runtime runtime{{.workers = 1}};
    const auto starved = [&] {
      rlimit usual{};
      ::getrlimit(RLIMIT_AS, &usual);
      const rlimit tight{2 * huge, usual.rlim_max};
      ::setrlimit(RLIMIT_AS, &tight);
      EXPECT_EQ(pool.acquire().error(), std::errc::resource_unavailable_try_again);
      ::setrlimit(RLIMIT_AS, &usual);
    };
    runtime.spawn({.stack_size = huge}, starved).join();
    EXPECT_TRUE(pool.acquire());
  });
}

TEST(PoolRecoveryDeathTest, ExitWorksInAConnectOfAStaticPool) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto program = [] {
    static Runtime runtime{{.workers = 1}};
    // NOLINTNEXTLINE(concurrency-mt-unsafe)
    static ConnectionPool<int> pool{[]() -> Result<int> { std::exit(7); }, nullptr};
    runtime.run([] { static_cast<void>(pool.acquire()); });
  };
  EXPECT_EXIT(program(), testing::ExitedWithCode(7), "");
}

}  // namespace
}  // namespace hearth::test
