// ConnectionPool, mostly on handles that only count themselves.
#include <gmock/gmock.h>

#include <hearth/connection_pool.hpp>

#include "support/frozen.hpp"
#include "support/live.hpp"
#include "support/race.hpp"
#include "support/sockets.hpp"

namespace hearth::test {
namespace {

// A driver with a C interface. Its handles are numbered from 1, and making or ending one waits.
struct PooledDriver {
  struct Finish {
    void operator()(const int* handle) const {
      EXPECT_TRUE(blocking([&] { --driver->live; }));
      delete handle;
    }
    PooledDriver* driver;
  };
  using Handle = std::unique_ptr<int, Finish>;
  using Pool = ConnectionPool<Handle>;

  Result<Handle> connect() {
    return blocking([&] {
      EXPECT_LE(++live, limit);
      return Handle{new int{++made}, {this}};
    });
  }

  Pool pool(const ConnectionPoolOptions& options, std::function<bool(Handle&)> check = nullptr) {
    limit = options.max_connections;
    return {[this] { return connect(); }, std::move(check), options};
  }

  static Result<int> number(Handle& handle) { return *handle; }

  // Leaves that many idle, the last made on top.
  static void warm(Pool& pool, std::size_t count) {
    std::vector<Pool::Lease> leases;
    while (leases.size() < count) leases.push_back(pool.acquire().value());
    for (Pool::Lease& lease : leases) lease.put_back();
  }

  std::size_t limit = SIZE_MAX;
  std::atomic<std::size_t> live = 0;
  std::atomic<int> made = 0;
};

class Pooling : public Live {
 protected:
  using Handle = PooledDriver::Handle;
  using Pool = PooledDriver::Pool;
  static constexpr auto number = &PooledDriver::number;

  // Runs `body` on a fiber that is cancelled when it calls its argument.
  template <class Body>
  void run_cancellable(Body body) {
    Event asked;
    auto task = runtime().spawn([&] {
      body([&] {
        asked.set();
        this_fiber::sleep_for(forever);
      });
    });
    asked.wait().value();
    task.cancel();
    task.join();
  }

  PooledDriver driver;
};

INSTANTIATE_TEST_SUITE_P(, Pooling, on_workers(1U, 4U), testing::PrintToStringParamName());

TEST_P(Pooling, LendsTheNewestIdleConnectionAndClosesAllAtItsEnd) {
  run([&] {
    Pool pool = driver.pool({.max_connections = 3});
    EXPECT_EQ(driver.made, 0);
    PooledDriver::warm(pool, 3);
    EXPECT_EQ(pool.use(number), 3);
    const Result<Pool::Lease> lease = pool.acquire();
    EXPECT_EQ(pool.use(number), 2);
    EXPECT_EQ(pool.stats().open, 3U);
    EXPECT_EQ(pool.stats().idle, 2U);
  });
  EXPECT_EQ(driver.live, 0U);
}

TEST_P(Pooling, ALeaseIsDiscardedUnlessItIsPutBack) {
  Pool pool = driver.pool({.max_connections = 2, .max_waiters = 0});
  EXPECT_EQ(**pool.acquire().value(), 1);
  Pool::Lease lease = pool.acquire().value();
  lease = pool.acquire().value();
  EXPECT_EQ(*lease->get(), 3);
  EXPECT_EQ(driver.live, 1U);
  lease.put_back();
  lease.put_back();
  lease.discard();
  EXPECT_EQ(pool.use(number), 3);
  EXPECT_EQ(pool.stats().discarded, 2U);

  const std::array both{pool.acquire(), pool.acquire()};
  EXPECT_TRUE(both[0] && both[1]);
  EXPECT_FALSE(pool.acquire());  // no place was given back twice
}

TEST_P(Pooling, KeepsNothingFromACallThatFailsOrThrows) {
  Pool pool = driver.pool({.max_connections = 1});
  run([&] {
    EXPECT_EQ(pool.use([](Handle&) -> Result<void> { return std::errc::io_error; }).error(),
              std::errc::io_error);
    EXPECT_THROW(pool.use([](Handle&) -> Result<void> { throw std::range_error{"call"}; }),
                 std::range_error);
    EXPECT_EQ(pool.use(number), 3);
  });
}

TEST_P(Pooling, KeepsNothingFromAnInterruptedCallerThatClaimsSuccess) {
  Pool pool = driver.pool({.max_connections = 1});
  run_cancellable([&](auto cancel) {
    EXPECT_TRUE(pool.use([&](Handle&) { return cancel(), Result<void>{}; }));
  });
  EXPECT_EQ(driver.live, 0U);
  const auto late = [&] {
    Pool::Lease lease = pool.acquire().value();
    const Deadline limit{0s};
    lease.put_back();
  };
  run(late);
  EXPECT_EQ(driver.live, 0U);
  late();
  EXPECT_EQ(pool.use(number), 4);
}

TEST_P(Pooling, ALateReplyReachesNoOtherCaller) {
  TcpListener listener = TcpListener::bind("127.0.0.1:0").value();
  ConnectionPool<TcpStream> pool{[&] { return TcpStream::connect(listener.local_address()); },
                                 nullptr};
  run_cancellable([&](auto cancel) {
    pool.use([&](TcpStream& stream) {
      stream.write_all(bytes("first"));
      cancel();
      read_text(stream);  // a careless caller, which ignores the failure
      return Result<void>{};
    });
  });
  listener.accept().value().write_all(bytes("to the first"));
  const auto server =
      runtime().spawn([&] { listener.accept().value().write_all(bytes("to the second")); });
  EXPECT_EQ(pool.use(read_text<TcpStream>), "to the second");
}

TEST_P(Pooling, ServesWaitersInOrderAndLetsNoNewcomerOvertake) {
  Pool pool = driver.pool({.max_connections = 1});
  Pool::Lease lease = pool.acquire().value();
  std::vector<std::size_t> order;
  const auto queue = [&](std::size_t who) {
    EXPECT_TRUE(pool.use([&](Handle&) { return order.push_back(who), Result<void>{}; }));
  };
  std::vector<Task<void>> waiters;
  for (std::size_t who = 1; who <= 4; ++who) {
    waiters.push_back(runtime().spawn([&, who] { queue(who); }));
    hold_until([&] { return pool.stats().waiting == who; });
  }
  lease.put_back();
  queue(5);
  for (Task<void>& waiter : waiters) waiter.join();
  EXPECT_THAT(order, testing::ElementsAre(1, 2, 3, 4, 5));
  EXPECT_EQ(pool.stats().waiting, 0U);
}

TEST_P(Pooling, RefusesAWaiterPastTheBoundUntilAnotherLeaves) {
  Pool pool = driver.pool({.max_connections = 1, .max_waiters = 1});
  Pool::Lease lease = pool.acquire().value();
  for (const bool is_served : {false, true}) {
    auto waiter = runtime().spawn([&] { return pool.use(number); });
    hold_until([&] { return pool.stats().waiting == 1; });
    EXPECT_EQ(pool.acquire().error(), std::errc::resource_unavailable_try_again);
    is_served ? lease.put_back() : waiter.cancel();
    EXPECT_EQ(waiter.join().has_value(), is_served);
  }
  EXPECT_EQ(pool.stats().refused, 2U);
}

TEST_P(Pooling, AWaitThatIsInterruptedLosesNoPlace) {
  using Numbers = ConnectionPool<int>;
  struct Subject {
    std::error_code wait() {
      taken = pool.acquire();
      return taken.error();
    }
    void supply() { first.put_back(); }
    bool take_leftover(bool /*expected*/) {
      EXPECT_EQ(pool.stats().waiting, 0U);
      return !taken && pool.acquire();
    }

    Numbers pool{[] { return 1; }, nullptr, {.max_connections = 1}};
    Numbers::Lease first = pool.acquire().value();
    Result<Numbers::Lease> taken = std::errc::no_message;
  };
  Race<Subject>{runtime()}.run();
}

TEST_P(Pooling, AConnectOrACheckThatFailsGivesItsPlaceBack) {
  int calls = 0;
  const auto connect = [&]() -> Result<Handle> {
    if (++calls == 1) return std::errc::connection_refused;
    if (calls == 2) throw std::range_error{"connect"};
    return driver.connect();
  };
  Pool pool{connect,
            [](Handle&) -> bool { throw std::domain_error{"check"}; },
            {.max_connections = 1, .max_waiters = 0}};
  EXPECT_EQ(pool.use(number).error(), std::errc::connection_refused);
  EXPECT_THROW(pool.use(number), std::range_error);
  EXPECT_EQ(pool.use(number), 1);
  EXPECT_THROW(pool.use(number), std::domain_error);
  EXPECT_EQ(pool.use(number), 2);
  EXPECT_EQ(pool.stats().connects, 4U);
  EXPECT_EQ(pool.stats().opened, 2U);
  EXPECT_EQ(pool.stats().open, 1U);
}

TEST_P(Pooling, ReplacesDeadConnectionsUnseen) {
  int alive = 1;
  Pool pool = driver.pool({.max_connections = 3}, [&](Handle& idle) { return *idle == alive; });
  PooledDriver::warm(pool, 3);
  EXPECT_EQ(pool.use(number), 1);
  alive = 0;
  EXPECT_EQ(pool.use(number), 4);
  EXPECT_EQ(pool.stats().dead, 3U);
  EXPECT_EQ(driver.live, 1U);
}

TEST_P(Pooling, AnInterruptedCheckCostsOnlyItsOwnConnection) {
  for (const bool verdict : {false, true}) {
    run_cancellable([&](auto cancel) {
      Pool pool = driver.pool({}, [&](Handle&) { return cancel(), verdict; });
      PooledDriver::warm(pool, 3);
      EXPECT_EQ(pool.acquire().error(), std::errc::operation_canceled);
      EXPECT_EQ(pool.stats().idle, 2U);
    });
  }
  EXPECT_EQ(driver.live, 0U);
}

TEST_P(Pooling, RetriesOnceOnANewConnectionAndOnlyAfterAnIdleOne) {
  Pool pool = driver.pool({.max_connections = 2});
  std::vector<int> tried;
  const auto from = [&](int first_good) {
    return [&tried, first_good](Handle& handle) -> Result<int> {
      tried.push_back(*handle);
      if (*handle < first_good) return std::errc::connection_reset;
      return *handle;
    };
  };
  EXPECT_FALSE(pool.use_with_retry(from(99)));
  PooledDriver::warm(pool, 2);
  EXPECT_EQ(pool.use_with_retry(from(4)), 4);
  EXPECT_FALSE(pool.use_with_retry(from(99)));
  EXPECT_FALSE(pool.use(from(99)));
  EXPECT_THAT(tried, testing::ElementsAre(1, 3, 4, 4, 5, 2));

  PooledDriver::warm(pool, 1);
  run_cancellable([&](auto cancel) {
    const auto failing = [&](Handle& handle) { return cancel(), from(99)(handle); };
    EXPECT_EQ(pool.use_with_retry(failing).error(), std::errc::connection_reset);
  });
}

TEST_P(Pooling, OthersGoOnWhileAConnectionIsMadeOrDestroyedButItsPlaceIsHeld) {
  Channel<int> gate{0};
  const auto pause = [&] { return gate.send(0) && gate.send(0); };
  int made = 0;
  const auto connect = [&] {
    if (++made == 1) return std::shared_ptr<void>{};
    pause();
    return std::shared_ptr<void>{nullptr, [&](void*) { pause(); }};
  };
  ConnectionPool<std::shared_ptr<void>> pool{
      connect, nullptr, {.max_connections = 2, .max_waiters = 0}};
  auto lease = pool.acquire().value();
  auto slow = runtime().spawn([&] { EXPECT_TRUE(pool.acquire()); });
  for (int pauses = 0; pauses < 2; ++pauses) {
    gate.recv().value();
    if (pauses == 1) {  // before that, the slow caller would take it
      lease.put_back();
      lease = pool.acquire().value();
    }
    EXPECT_EQ(pool.acquire().error(), std::errc::resource_unavailable_try_again);
    gate.recv().value();
  }
  slow.join();
}

TEST_P(Pooling, FibersAndThreadsNeverShareAConnectionOrPassTheLimit) {
  Pool pool = driver.pool({.max_connections = 3}, [](Handle& idle) { return *idle % 5 != 0; });
  const auto work = [&] {
    for (int i = 0; i < scaled(200); ++i) {
      const Deadline limit{i % 3 == 0 ? i * 1us : forever};
      pool.use([&](Handle& handle) -> Result<void> {
        const int own = std::exchange(*handle, 0);
        this_fiber::is_fiber() ? this_fiber::yield() : std::this_thread::yield();
        EXPECT_NE(*handle = own, 0);
        return i % 7 == 0 ? std::errc::io_error : std::errc{};
      });
    }
  };
  {
    const std::array threads{std::jthread{work}, std::jthread{work}};
    run([&] {
      Scope scope;
      for (int i = 0; i < 8; ++i) scope.spawn(work);
      scope.join();
    });
  }
  PooledDriver::warm(pool, 3);  // which leaves no attempt under way
  EXPECT_EQ(pool.stats().idle, driver.live);
  EXPECT_EQ(pool.stats().open, driver.live);
}

TEST(PoolLimits, AConnectionExpiresByItsOwnTimeIdleEvenUnderNewerOnes) {
  Frozen runtime{Options{.workers = 1}};
  runtime->run([&] {
    int made = 0;
    ConnectionPool<int> pool{[&] { return ++made; }, nullptr, {.max_idle_time = 10s}};
    const auto number = [](int connection) { return Result<int>{connection}; };
    EXPECT_EQ(pool.use([&](int) { return pool.use(number); }), 2);
    runtime.advance(6s);
    EXPECT_EQ(pool.use(number), 1);
    EXPECT_EQ(pool.stats().open, 2U);
    runtime.advance(6s);
    EXPECT_EQ(pool.use(number), 1);
    EXPECT_EQ(pool.stats().open, 1U);
    runtime.advance(10s);
    EXPECT_EQ(pool.use(number), 3);
    EXPECT_EQ(pool.stats().expired, 2U);
  });
}

TEST(PoolLimits, BadOnesAreNamed) {
  const auto complaint = [](const ConnectionPoolOptions& options) {
    return message_of<std::invalid_argument>(
        [&] { return ConnectionPool<int>{[] { return 1; }, nullptr, options}; });
  };
  EXPECT_THAT(complaint({.max_connections = 0}), testing::HasSubstr("max_connections"));
  EXPECT_THAT(complaint({.max_idle_time = -1s}), testing::HasSubstr("max_idle_time"));
  EXPECT_THAT(complaint({.max_connect_time = -1s}), testing::HasSubstr("max_connect_time"));
  EXPECT_THROW(ConnectionPool<int>(nullptr, nullptr), std::invalid_argument);
}

TEST(QuietSockets, AreOpenAtBothEndsWithNothingToRead) {
  Connection tcp;
  const int socket = tcp.near.native_handle();
  EXPECT_TRUE(is_quiet(socket));
  tcp.far.write_all(bytes("unasked"));
  wait_readable(socket).value();
  EXPECT_FALSE(is_quiet(socket));
  EXPECT_EQ(read_text(tcp.near), "unasked");
  EXPECT_TRUE(is_quiet(socket));
  tcp.far.shutdown_write();
  wait_readable(socket).value();
  EXPECT_FALSE(is_quiet(socket));
  tcp.near.close();
  EXPECT_FALSE(is_quiet(socket));
  EXPECT_FALSE(is_quiet(-1));
}

}  // namespace
}  // namespace hearth::test
