// What a home learns, and where that sends a visit.
#include <gtest/gtest.h>

#include "support/host.hpp"

namespace hearth::test {
namespace {

struct HomeLearning : testing::Test {
  // The share of many visits that are gathered, when each way takes so long.
  double gathered_share(Duration gathered, Duration scattered, Duration hop = 1us) {
    constexpr int visits = 40'000;
    int count = 0;
    for (int i = 0; i < visits; ++i) {
      const bool gathers = record.advice().gathers;
      count += gathers ? 1 : 0;
      record.note({gathers ? gathered : scattered, gathers ? hop : 0us, 1, gathers}, 500us, 1,
                  now += 20us);
    }
    return count / double{visits};
  }

  HomeRecord record;
  Instant now = start;
};

TEST_F(HomeLearning, GathersLargeDataButStillTriesTheOtherWay) {
  const double share = gathered_share(4us, 16us);
  EXPECT_GT(share, 0.99);
  EXPECT_LT(share, 1 - (2.0 * tuning::first_trial / 40'000));
}

TEST_F(HomeLearning, ScattersDataThatCostsLessToMoveThanItsVisitors) {
  EXPECT_LT(gathered_share(200ns, 500ns), 0.02);
}

TEST_F(HomeLearning, ChangesItsWayWhenTheDataDoes) {
  gathered_share(200ns, 500ns);
  EXPECT_GT(gathered_share(4us, 16us), 0.9);
  EXPECT_LT(gathered_share(4us, 4us, 2us), 0.2);
}

TEST_F(HomeLearning, IsNotTurnedByOneVisitThatLostItsCpu) {
  while (gathered_share(4us, 16us), !record.advice().gathers) {
  }
  EXPECT_FALSE(record.note({.length = 50ms}, 500us, 1, now));
}

TEST_F(HomeLearning, ItsIdleGapsAreItsShortSleeps) {
  const auto review_after = [&](Duration period) {
    record.review(now);
    record.note({.length = 10us, .weight = 100}, 500us, 1, now);
    return record.review(now += period);
  };
  EXPECT_EQ(review_after(4ms), full_load / 4);
  EXPECT_EQ(record.advice().gap, 30us);
  review_after(1s);
  EXPECT_EQ(record.advice().gap, 0us);
}

// From worker 0 to a home on worker 2. Worker 1 is the sibling of 0.
struct Routing : testing::Test {
  Route route(bool leaves_work = false, unsigned home = 2) {
    return route_visit(machine, advice, w(home), {visitor, w(0), leaves_work, 1us}, start);
  }

  Model machine{"l3:1 core:2 pu:2"};
  FiberRecord visitor = trained({});
  HomeAdvice advice{.visit = Span{4us}, .stake = Span{12us}};
};

TEST_F(Routing, GoesHomeUnlessItsOwnWorkerWouldIdleThroughALongWait) {
  EXPECT_EQ(route().worker, no_worker);
  EXPECT_EQ(route(true).worker, w(2));
  machine[2].backlog = 20us;
  EXPECT_EQ(route().worker, w(2));
  EXPECT_EQ(route().patience, 24us) << "after which an idle worker takes it";
}

TEST_F(Routing, StaysIfItHasMoreToLoseOrSharesTheCache) {
  machine.make_idle({1, 2});
  EXPECT_EQ(route(false, 1).worker, no_worker);
  visitor = trained({.move_cost = 30us});
  EXPECT_EQ(route().worker, no_worker);
}

TEST_F(Routing, WaitsLongerWhereHelpWouldOnlyTakeTheDataAway) {
  advice.is_past_help = true;
  advice.queue = Span{100us};
  EXPECT_EQ(route().worker, w(2));
  EXPECT_GT(route().patience, 100us);
}

TEST(Visitor, ThatDoesNothingElseSoonHasNothingToLose) {
  FiberRecord record = trained({.move_cost = 40us});
  ASSERT_GT(record.own_move_cost(Distance::llc), 30us);
  for (int i = 0; i < 8; ++i) record.note_run({.length = 50us, .visiting = 49us});
  EXPECT_LT(record.own_move_cost(Distance::llc), 1us);
  record.note_run({.length = 10us});
  EXPECT_GT(record.own_move_cost(Distance::llc), 30us) << "once it uses its own state again";
}

TEST(HomeBalance, MovesOnlyFromABusyWorkerAndOnlyIfThatEvensTheWork) {
  EXPECT_TRUE(home_moves(full_load, full_load / 4, full_load / 4));
  EXPECT_FALSE(home_moves(full_load, 0, full_load)) << "it would be as hot there";
  EXPECT_FALSE(home_moves(full_load / 3, 0, full_load / 8));
}

TEST(Homes, AreDealtRoundTheWorkersAndLeaveOneThatGoesOffDuty) {
  PlainMachine machine{"l3:1 core:4 pu:1"};
  std::array<core::Home<RealMemory>, 8> homes;
  std::array<int, 4> dealt{};
  for (auto& home : homes) ++dealt.at(index(core::worker_of(machine.shared, home)));
  EXPECT_EQ(dealt, (std::array{2, 2, 2, 2}));
  machine[3].remote.is_surplus.set(true);
  for (auto& home : homes) EXPECT_NE(core::worker_of(machine.shared, home), w(3));
}

TEST(Homes, LoseTheirVisitorsOneByOneButAllAtOnceIfTheirWorkerIsStuck) {
  const auto taken_after = [](Duration wait) {
    PlainMachine machine{"l3:1 core:2 pu:1"};
    machine.run_new_fiber(0);
    for (int i = 0; i < 20; ++i) {
      PlainHost::Fiber& visitor = machine.new_fiber();
      visitor.record.last = w(1);
      visitor.is_at_home = true;
      machine.shared.send_warm(w(0), visitor, 10us);
    }
    machine.host.time += wait;
    machine[1].clock.read();
    machine[1].thief().look_at(w(0));
    return machine[1].remote.waiting();
  };
  EXPECT_EQ(taken_after(100us), 1U);
  EXPECT_EQ(taken_after(2 * tuning::stuck_after), 20U);
}

TEST(Homes, GoToEveryCoreBeforeASecondThreadOfAny) {
  PlainMachine machine{"l3:1 core:2 pu:2"};
  for (const unsigned worker : {0U, 2U, 1U, 3U, 0U})
    EXPECT_EQ(machine.shared.deal_home(), w(worker));
}

TEST(LineProbe, MeasuresOnlyALineThatTheNeighbourHasWritten) {
  PlainMachine machine{"l3:1 core:2 pu:1"};
  std::array<core::LineProbe, 2> probes;
  const auto probe = [&](unsigned worker) {
    machine.host.time += tuning::line_probe_period;
    probes[worker].probe_if_due(machine.host, machine.shared, w(worker), machine.host.time);
  };
  for (int i = 0; i < 50; ++i) probe(0);
  EXPECT_EQ(probes[0].cost(), tuning::line_refill);
  for (unsigned i = 0; i < 100; ++i) probe(i % 2);
  EXPECT_EQ(probes[0].cost(), 0ns) << "this host's clock stands still";
}

}  // namespace
}  // namespace hearth::test
