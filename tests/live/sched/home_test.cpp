// hearth::Home on real workers. A new home gathers its visits, and is dealt the next worker.
#include <array>
#include <memory>
#include <mutex>
#include <set>
#include <stdexcept>
#include <vector>

#include "support/frozen.hpp"
#include "support/sockets.hpp"

namespace hearth::test {
namespace {

HEARTH_SUITE(Visits, 1U, 2U, 4U);

TEST_P(Visits, ReturnAndThrowAsTheirWorkDoesOnAFiberAndOnAThread) {
  const auto check = [] {
    const Home home;
    int value = 0;
    EXPECT_EQ(&home.visit([&]() -> int& { return value; }), &value);
    EXPECT_EQ(*home.visit([] { return std::make_unique<int>(7); }), 7);
    EXPECT_THROW(home.visit([] { throw std::range_error{"inside"}; }), std::range_error);
    EXPECT_EQ(home.visit([&] { return home.visit([] { return 3; }); }), 3);
  };
  check();
  run(check);
}

TEST_P(Visits, RunTheirWorkEvenIfCancelledOrLate) {
  run([] {
    const Deadline late{0s};
    for (const Home& home : std::array<Home, 8>{}) {
      EXPECT_EQ(home.visit([] { return this_fiber::sleep_for(forever); }).error(),
                std::errc::timed_out);
    }
  });
}

TEST_P(Visits, LeaveAPinnedFiberWhereItIs) {
  run([] {
    const PinGuard pin;
    const unsigned here = this_fiber::worker();
    for (const Home& home : std::array<Home, 8>{}) EXPECT_EQ(home.visit(this_fiber::worker), here);
  });
  EXPECT_EQ(runtime().stats().went_home, 0U);
}

TEST_P(Visits, MayDestroyTheirHome) {
  run([] {
    Scope scope;
    for (int i = 0; i < 8; ++i) {
      scope.spawn([] {
        for (int round = 0; round < scaled(500); ++round) {
          auto home = std::make_unique<Home>();
          const Home* its = home.get();
          const auto destroy = [&] {
            home.reset();
            return this_fiber::sleep_for(1us).has_value();
          };
          ASSERT_TRUE(round % 2 == 0 ? its->visit(destroy) : spawn({.home = its}, destroy).join());
        }
      });
    }
    scope.join();
  });
}

TEST_P(Visits, LoseNoUpdateWhileThePolicyChanges) {
  struct Shard {
    Home home;
    Mutex mutex;
    std::vector<int> cells = std::vector<int>(1024);
  };
  std::array<Shard, 5> shards;
  const int rounds = scaled(100) * 5;
  const auto client = [&](std::size_t next) {
    for (int round = 0; round < rounds; ++round) {
      Shard& shard = shards[next++ % shards.size()];
      const auto add = [&] {
        const std::lock_guard lock{shard.mutex};
        for (int& cell : shard.cells) ++cell;
        if (round % 16 == 0) shards[0].home.visit([&] { runtime().spawn([] {}).join(); });
      };
      round % 2 == 0 ? shard.home.visit(add) : runtime().spawn({.home = &shard.home}, add).join();
    }
  };
  std::vector<Task<void>> clients;
  for (std::size_t i = 0; i < 15; ++i) clients.push_back(runtime().spawn([&, i] { client(i); }));
  for (const char* policy : {"default,homes=off", "never-migrate", "default"}) {
    runtime().set_policy(Policy::parse(policy));
    std::this_thread::sleep_for(1ms);
  }
  client(0);
  for (Task<void>& task : clients) task.join();
  for (const Shard& shard : shards) EXPECT_EQ(shard.cells, std::vector<int>(1024, 16 * rounds / 5));
}

Options three_cores(const Policy& policy = {}) {
  return {.policy = policy, .topology = "l3:1 core:3 pu:1"};
}

std::set<unsigned> places_of(Frozen& runtime, std::span<const Home> homes) {
  std::set<unsigned> places;
  for (const Home& home : homes) {
    places.insert(runtime->run([&] { return home.visit(this_fiber::worker); }));
  }
  return places;
}

TEST(Homes, SpreadOverTheWorkersAndDrawFibersFromAnywhere) {
  Frozen runtime{three_cores()};
  const std::array<Home, 3> homes;
  EXPECT_EQ(places_of(runtime, homes).size(), 3U);
  for (const Home& home : homes) {
    const unsigned its = *places_of(runtime, {&home, 1}).begin();
    EXPECT_EQ(runtime->spawn({.home = &home}, this_fiber::worker).join(), its);
    EXPECT_EQ(runtime->run([&] { return spawn({.home = &home}, this_fiber::worker).join(); }), its);
  }
  EXPECT_GT(runtime->stats().went_home, 0U);
}

TEST(Homes, DrawBackAVisitorThatWakesAfterItHasVisitedAnother) {
  Frozen runtime{three_cores()};
  const Home outer;
  const Home inner;
  Event woken;
  std::atomic<bool> has_left = false;
  auto visitor = runtime->spawn([&] {
    outer.visit([&] {
      const unsigned its = this_fiber::worker();
      EXPECT_NE(inner.visit(this_fiber::worker), its);
      has_left = true;
      woken.wait().value();
      EXPECT_EQ(this_fiber::worker(), its);
    });
  });
  hold_until(has_left);
  for (const unsigned worker : {0U, 1U, 2U})
    hold_until([&] { return runtime.remote(worker).gate.is_parked(); });
  woken.set();
  visitor.join();
}

TEST(Homes, AreIgnoredWhenSwitchedOff) {
  Frozen runtime{three_cores({.homes = false})};
  places_of(runtime, std::array<Home, 3>{});
  EXPECT_EQ(runtime->stats().went_home, 0U);
}

TEST(Homes, AreNoLockSoIdleWorkersTakeVisitsFromOneThatIsHeld) {
  Runtime runtime{three_cores()};
  const Home home;
  std::atomic<int> inside = 0;
  runtime.run([&] {
    Scope scope;
    for (int i = 0; i < 3; ++i) {
      scope.spawn([&] {
        home.visit([&] {
          ++inside;
          hold_until([&] { return inside == 3; });
        });
      });
    }
    scope.join();
  });
  EXPECT_EQ(inside, 3);
}

TEST(Homes, AVisitorThatWillReturnForItsSocketHandsOffToNoFiberThatIsPinnedThere) {
  Runtime runtime{{.policy = Policy{}, .topology = "l3:1 core:2 pu:1"}};
  const auto become_brief = [] {
    for (int i = 0; i < 300; ++i) this_fiber::yield();
  };
  for (int round = 0; round < scaled(200); ++round) {
    runtime.run([&] {
      Server server;
      server.shutdown();
      auto ends = UnixStream::pair().value();
      WaitGroup starting{1};
      const unsigned first = this_fiber::worker();
      Scope scope;
      scope.spawn({.worker = first}, [&] {
        become_brief();
        starting.done();
        EXPECT_FALSE(Event{}.wait());
        EXPECT_EQ(this_fiber::worker(), first);
      });
      starting.wait().value();
      Home{}.visit([] {});
      become_brief();
      EXPECT_FALSE(server.while_idle([&] { return read_text(ends.first); }));
    });
  }
}

TEST(Homes, OutliveARuntimeAndServeASmallerOne) {
  const std::array<Home, 3> homes;
  Frozen large{three_cores()};
  places_of(large, homes);
  Frozen small{{.workers = 1}};
  EXPECT_EQ(places_of(small, homes), std::set{0U});
}

}  // namespace
}  // namespace hearth::test
