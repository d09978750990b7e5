// What a home learns, and where that sends a visit.
#include <gtest/gtest.h>

#include "support/host.hpp"

namespace hearth::test {
namespace {

// Two workers take turns at one home.
struct HomeLearning : testing::Test {
  HomeLearning() {
    for (const unsigned worker : {0U, 1U}) machine.run_new_fiber(worker);
  }

  void visit(unsigned worker, Duration length) {
    const Stay stay = machine[worker].homing().arrive(home);
    machine.host.time += length;
    machine[worker].homing().depart(home, stay);
  }

  // For 100 ms, with one visit in three on another worker than the one before.
  Duration move_cost_after(Duration warm, Duration moved) {
    unsigned worker = 0;
    for (const Instant end = machine.host.time + 100ms; machine.host.time < end;) {
      const bool moves = dice.below(3) == 0;
      if (moves) worker = 1 - worker;
      visit(worker, moves ? moved : warm);
    }
    return home.move_cost.get();
  }

  PlainMachine machine{"l3:1 core:2 pu:1"};
  core::Home<RealMemory> home;
  Dice dice;
};

TEST_F(HomeLearning, ItsMoveCostIsHowMuchLongerAVisitTakesAfterOneElsewhere) {
  EXPECT_TRUE(home.gathers()) << "at first";
  EXPECT_EQ(std::chrono::round<std::chrono::microseconds>(move_cost_after(4us, 16us)), 12us);
  EXPECT_TRUE(home.gathers());
}

TEST_F(HomeLearning, FollowsItsDataWhenThatChanges) {
  move_cost_after(200ns, 500ns);
  EXPECT_FALSE(home.gathers()) << "it costs less to move than its visitors";
  move_cost_after(4us, 16us);
  EXPECT_TRUE(home.gathers());
  move_cost_after(4us, 4us);
  EXPECT_FALSE(home.gathers()) << "it is warm everywhere";
}

TEST_F(HomeLearning, StopsGatheringVisitsThatHaveGrownTinyThoughNoneMoves) {
  move_cost_after(4us, 16us);
  for (int i = 0; i < 400'000; ++i) visit(0, tuning::hop / tuning::dearest_move / 2);
  EXPECT_FALSE(home.gathers());
}

TEST_F(HomeLearning, KeepsNoMoveCostFromTheDataThatItStoodForBefore) {
  move_cost_after(4us, 16us);
  home.forget();
  for (int i = 0; i < 10'000; ++i) visit(0, 4us);
  EXPECT_EQ(home.move_cost.get(), 0ns);
}

TEST_F(HomeLearning, FollowsAThiefOnlyFromAMuchBusierWorker) {
  const auto worker_after_thefts = [&](Load at_home, Load at_thief) {
    home.forget();
    home.worker.set(w(0));
    for (int i = 0; i < 3; ++i) {
      for (const unsigned worker : {0U, 1U}) {
        machine[worker].remote.load.set(worker == 0 ? at_home : at_thief);
        machine[worker].remote.load_measured_at.set(machine.host.time + tuning::balance_period);
      }
      visit(1, tuning::balance_period);
    }
    return home.worker.get();
  };
  EXPECT_EQ(worker_after_thefts(3 * full_load, 2 * full_load), w(0));
  EXPECT_EQ(worker_after_thefts(3 * full_load, full_load), w(1));
  EXPECT_EQ(machine[1].remote.counters[Count::homes_moved], 1U);
}

TEST(Routing, GoesHomeUnlessTheVisitorHasMoreToLoseOrSharesTheCache) {
  const FiberRecord light = trained({});
  EXPECT_EQ(route_visit(w(2), Distance::llc, 12us, light).worker, w(2));
  EXPECT_EQ(route_visit(w(2), Distance::llc, 12us, light).patience, tuning::visit_weight * 12us);
  EXPECT_EQ(route_visit(w(2), Distance::core, 12us, light).worker, no_worker);
  EXPECT_EQ(route_visit(w(2), Distance::llc, 12us, trained({.move_cost = 30us})).worker, no_worker);
}

TEST(Visitor, ThatDoesNothingElseSoonHasNothingToLose) {
  FiberRecord record = trained({.move_cost = 40us});
  ASSERT_GT(record.own_move_cost(), 30us);
  for (int i = 0; i < 50; ++i) record.note_run({.length = 50us, .foreign_time = 50us});
  EXPECT_LT(record.own_move_cost(), 1us);
  for (int i = 0; i < 8; ++i) record.note_run({.length = 10us});
  EXPECT_GT(record.own_move_cost(), 30us) << "once it uses its own state again";
}

TEST(Homes, AreDealtRoundTheWorkersAndLeaveOneThatGoesOffDutyOrIsStuck) {
  PlainMachine machine{"l3:1 core:4 pu:1"};
  const auto anchor_of = [&](core::Home<RealMemory>& home) {
    return core::anchor_of({}, machine.shared, home, machine.new_fiber(), machine.host.time);
  };
  for (unsigned worker = 0; worker < 4; ++worker) machine[worker].begin_idling();
  std::array<core::Home<RealMemory>, 8> homes;
  std::array<int, 4> dealt{};
  for (auto& home : homes) ++dealt.at(index(anchor_of(home)));
  EXPECT_EQ(dealt, (std::array{2, 2, 2, 2}));
  machine[3].remote.is_surplus.set(true);
  for (auto& home : homes) EXPECT_NE(anchor_of(home), w(3));
  machine[0].end_idling();
  machine.host.time += tuning::stuck_after;
  EXPECT_EQ(anchor_of(homes[0]), no_worker);
}

TEST(Homes, GoToEveryCoreBeforeASecondThreadOfAny) {
  PlainMachine machine{"l3:1 core:2 pu:2"};
  for (const unsigned worker : {0U, 2U, 1U, 3U, 0U})
    EXPECT_EQ(machine.shared.deal_home(), w(worker));
}

}  // namespace
}  // namespace hearth::test
