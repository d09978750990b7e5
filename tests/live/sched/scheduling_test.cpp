#include <gmock/gmock.h>

#include <set>
#include <vector>

#include "api/access.hpp"
#include "support/live.hpp"
#include "support/sockets.hpp"

namespace hearth::test {
namespace {

using testing::ElementsAre;

// Two fibers that wake each other until `stop`. Returns the round trips on which they ran apart.
template <class Stop>
int ping_pong(const SpawnOptions& where, Stop stop) {
  Channel<unsigned> ping{0};
  Channel<unsigned> pong{0};
  const Task<void> partner = spawn(where, [&] {
    while (ping.recv()) pong.send(this_fiber::worker());
  });
  const auto count_apart = [&] {
    int apart = 0;
    while (!stop()) {
      ping.send(0);
      const unsigned other = pong.recv().value();
      apart += other != this_fiber::worker() ? 1 : 0;
    }
    return apart;
  };
  return spawn(where, count_apart).join();
}

HEARTH_SUITE(Scheduling, 1U, 2U, 8U);

TEST_P(Scheduling, APairThatWakesEachOtherStaysTogether) {
  if (sanitized() || emulated())
    GTEST_SKIP() << "instrumented fibers run too long to be handed off";
  constexpr int trips = 200'000;
  int done = 0;
  EXPECT_LT(run([&] { return ping_pong({}, [&] { return done++ == trips; }); }), trips / 4);
}

TEST_P(Scheduling, SuchAPairDoesNotStarveAThirdFiber) {
  std::atomic<int> third_ran = 0;
  run([&] {
    const Task<void> third = spawn({.worker = 0}, [&] {
      while (this_fiber::sleep_for(10us)) ++third_ran;
    });
    ping_pong({.worker = 0}, [&] { return third_ran >= 20; });
    ping_pong({}, [&] { return third_ran >= 40; });  // only an unpinned pair is handed off
  });
  EXPECT_GE(third_ran, 40);
}

// On a real clock some run is sooner or later slow enough to end the chain by accident.
TEST(Handoffs, AChainOfBriefOnesEndsWithItsBudget) {
  std::atomic<detail::Instant> now{detail::Instant{1s}};
  const auto runtime = detail::RuntimeAccess::with_clock(
      {.workers = 1, .policy = Policy::parse("default,spin=off")}, detail::Clock{&now});
  // Queues a third fiber behind a chain that is well under way, and runs the chain until that has
  // run.
  const auto wait_of_third = [&](auto chain) {
    Task<void> third;
    detail::Instant queued_at = detail::never;
    bool has_run = false;
    int links = 0;
    chain([&] {
      now = now.load() + 100ns;
      if (++links == 100) {
        queued_at = now;
        third = spawn([&] { has_run = true; });
      }
      return has_run || links == 100'000;
    });
    return now.load() - queued_at;
  };
  const auto pair = [](auto stop) { ping_pong({}, stop); };
  const auto joins = [](auto stop) {
    while (!stop()) spawn([] {}).join();
  };
  EXPECT_LE(runtime->run([&] { return wait_of_third(pair); }), 3 * detail::tuning::time_slice / 2);
  EXPECT_LE(runtime->run([&] { return wait_of_third(joins); }), 3 * detail::tuning::time_slice / 2);
}

TEST_P(Scheduling, CallsThatNeverBlockGiveWay) {
  Channel<int> channel{1};
  Mutex mutex;
  Connection connection;
  const std::vector<std::function<void()>> calls{this_fiber::maybe_yield,
                                                 [&] { channel.send(1), channel.recv(); },
                                                 [&] { const std::lock_guard lock{mutex}; },
                                                 [&] { connection.near.write({}); },
                                                 [&] {
                                                   const Deadline passed{0s};
                                                   this_fiber::sleep_for(1s);
                                                 },
                                                 [&] {
                                                   const Deadline passed{0s};
                                                   channel.recv();
                                                 }};
  for (const char* policy :
       {"default,min_run=off", "default,min_run=fixed", "default,min_run=scaled"}) {
    runtime().set_policy(Policy::parse(policy));
    for (const auto& call : calls) {
      std::atomic<bool> other_ran = false;
      const auto busy = [&] {
        const Task<void> other = spawn({.worker = 0}, [&] { other_ran = true; });
        while (!other_ran) call();
      };
      runtime().spawn({.worker = 0}, busy).join();
    }
  }
  EXPECT_GE(runtime().stats().gave_way, 3 * calls.size());
}

TEST_P(Scheduling, AFiberKeepsItsWorkerForTheMinimumRun) {
  for (const auto& [policy, least] :
       {std::pair{"default,min_run=fixed", 100us}, std::pair{"default,min_run=scaled", 1000us}}) {
    restart([&, name = policy] {
      Options with = options();
      with.policy = Policy::parse(name);
      return with;
    }());
    const Clock::time_point start = Clock::now();
    const auto batch = [] {
      bool other_ran = false;
      const Task<void> other = spawn({.worker = 0}, [&] { other_ran = true; });
      while (!other_ran) this_fiber::maybe_yield();
    };
    runtime().spawn({.worker = 0}, batch).join();
    EXPECT_GE(Clock::now() - start, least);
  }
}

TEST_P(Scheduling, HigherPrioritiesRunFirst) {
  std::vector<Priority> order;
  const auto parent = [&] {
    Scope scope;
    for (const Priority p : {Priority::background, Priority::normal, Priority::high}) {
      scope.spawn({.priority = p, .worker = 0}, [&order, p] { order.push_back(p); });
    }
    scope.join();
  };
  runtime().spawn({.worker = 0}, parent).join();
  EXPECT_THAT(order, ElementsAre(Priority::high, Priority::normal, Priority::background));
}

TEST_P(Scheduling, NoPriorityStarves) {
  std::atomic<int> lower_done = 0;
  run([&] {
    Scope scope;
    for (int i = 0; i < 3; ++i) {
      scope.spawn({.priority = Priority::high, .worker = 0}, [&] {
        while (lower_done < 2) this_fiber::yield();
      });
    }
    for (const Priority p : {Priority::normal, Priority::background}) {
      scope.spawn({.priority = p, .worker = 0}, [&] {
        for (int i = 0; i < 100; ++i) this_fiber::yield();
        ++lower_done;
      });
    }
    scope.join();
  });
  EXPECT_EQ(lower_done, 2);
}

// Blocks in several ways while keeping its worker contended, and returns the workers that it saw.
std::set<unsigned> wander() {
  std::set<unsigned> seen{this_fiber::worker()};
  for (int i = 0; i < 60; ++i) {
    compute_for(20us);
    if (i % 3 == 0) this_fiber::yield();
    if (i % 3 == 1) this_fiber::sleep_for(10us);
    if (i % 3 == 2) spawn([] { compute_for(10us); }).join();
    seen.insert(this_fiber::worker());
  }
  return seen;
}

TEST_P(Scheduling, PinnedFibersNeverMove) {
  const unsigned last = GetParam().workers - 1;
  run([&] {
    Scope scope;
    for (int i = 0; i < 4; ++i) {
      scope.spawn({.worker = last}, [&] { EXPECT_THAT(wander(), ElementsAre(last)); });
      scope.spawn([] {
        const PinGuard outer;
        {
          const PinGuard inner;
        }
        EXPECT_EQ(wander().size(), 1U);
      });
    }
    scope.join();
  });
}

TEST_P(Scheduling, NeverMigrateDealsRoundRobinAndKeepsToIt) {
  Options with = options();
  with.policy = Policy::parse("never-migrate");
  restart(with);
  std::vector<Task<unsigned>> first;
  for (unsigned i = 0; i < GetParam().workers; ++i)
    first.push_back(runtime().spawn(this_fiber::worker));
  for (unsigned i = 0; i < GetParam().workers; ++i) EXPECT_EQ(first[i].join(), i);
  EXPECT_EQ(run(wander).size(), 1U);
  EXPECT_EQ(runtime().stats().moved, 0U);
}

TEST_P(Scheduling, EveryWakeupAndReservationIsCountedOnce) {
  run([] {
    Scope scope;
    for (int i = 0; i < 3; ++i) {
      scope.spawn([] {
        for (int n = 0; n < 200; ++n) this_fiber::sleep_for(100us);
      });
    }
    scope.join();
  });
  hold_until([&] {
    const Stats::Reservations r = runtime().stats().reservations;
    return r.made == r.honoured + r.expired + r.overridden;
  });
  const Stats stats = runtime().stats();
  EXPECT_GE(stats.wakeups, 600U);
  EXPECT_LE(stats.wakeups, 602U);  // the join may be placed after a call, and after a wait
  EXPECT_GT(stats.reservations.made, 0U);
  EXPECT_EQ(stats.spawned, 4U);
  EXPECT_EQ((stats - stats).wakeups, 0U);
}

TEST_P(Scheduling, AnIdleRuntimeStopsWaking) {
  run(wander);
  std::uint64_t parks = 0;
  do {
    parks = runtime().stats().parks;
    std::this_thread::sleep_for(50ms);
  } while (runtime().stats().parks != parks);
  EXPECT_GT(parks, 0U);
}

HEARTH_SUITE(Balance, 2U);

// Keeps both workers busy, with six fibers on one and one on the other, until a fiber has moved.
Stats::Steals crowd_one_worker_until_a_move(Runtime& runtime) {
  std::atomic<bool> anchored = false;
  std::atomic<bool> moved = false;
  const auto work = [&] {
    compute_for(20us);
    this_fiber::yield();
    return !moved;
  };
  const Task<void> anchor = runtime.spawn({.worker = 1}, [&] {
    for (anchored = true; work();) {
    }
  });
  hold_until(anchored);
  const auto crowd = [&] {
    Scope scope;
    for (int i = 0; i < 6; ++i) {
      scope.spawn([&] {
        while (work()) {
          if (this_fiber::worker() == 1) moved = true;
        }
      });
    }
    scope.join();
  };
  runtime.spawn({.worker = 0}, crowd).join();
  return runtime.stats().steals;
}

// No worker is ever idle, so only the slow balance can move anything, unless the system stalls a
// worker. Its fibers are then rightly taken as a stuck worker's are, and that trial shows nothing.
TEST_P(Balance, BusyWorkersEvenOutALastingImbalance) {
  Stats::Steals steals;
  do {
    restart_without_spares();
    steals = crowd_one_worker_until_a_move(runtime());
  } while (steals.balance == 0 && steals.impatient + steals.imbalance + steals.handoffs != 0);
  EXPECT_GE(steals.balance, 1U);
}

TEST(Groups, GatherInOneLlc) {
  for (const char* policy : {"default", "default,groups=wakeup"}) {
    Runtime runtime{Options{.policy = Policy::parse(policy), .topology = "l3:2 core:8 pu:1"}};
    const Group group;
    std::array<std::atomic<unsigned>, 2> llcs{0, 1};
    std::atomic<bool> together = false;
    const auto member = [&](unsigned which) {
      const Task<void> inner = spawn({.group = &group}, [&, which] {
        do {
          compute_for(which == 0 ? 100us : 10us);
          llcs[which] = this_fiber::worker() / 8;
          if (llcs[0] == llcs[1]) together = true;
        } while (this_fiber::sleep_for(500us));
      });
      while (!together) this_fiber::sleep_for(1ms);
    };
    Task<void> first = runtime.spawn({.worker = 0}, [&] { member(0); });
    runtime.spawn({.worker = 8}, [&] { member(1); }).join();
    first.join();
    EXPECT_TRUE(together);
    Runtime other{Options{.workers = 1}};
    EXPECT_THROW(other.spawn({.group = &group}, [] {}).join(), std::invalid_argument);
  }
}

}  // namespace
}  // namespace hearth::test
