#include <gtest/gtest.h>

#include "policy/fairness.hpp"
#include "policy/group.hpp"
#include "policy/reservation.hpp"
#include "policy/spin.hpp"
#include "support/model.hpp"

namespace hearth::test {
namespace {

double micros(Duration duration) {
  return std::chrono::duration<double, std::micro>{duration}.count();
}

TEST(ShortSleep, AveragesShortOnesAndHalvesOnLongOnes) {
  FiberRecord record;
  record.note_sleep(80us);
  EXPECT_EQ(record.short_sleep(), 10us);
  record.note_sleep(90us);
  EXPECT_EQ(record.short_sleep(), 20us);
  record.note_sleep(500us);
  EXPECT_EQ(record.short_sleep(), 10us);
}

TEST(MoveCost, IsTheExcessOfAMovedRunScaledByDistance) {
  const FiberRecord record = trained({.run = 10us, .move_cost = 30us});
  EXPECT_NEAR(micros(record.move_cost()), 30, 0.1);
  EXPECT_EQ(scale_by(Distance::core, 30us), 0ns);
  EXPECT_GT(scale_by(Distance::machine, 30us), scale_by(Distance::node, 30us));
  EXPECT_EQ(trained({.run = 10us, .move_cost = -3us}).move_cost(), 0ns);
}

TEST(ShortSleep, IsNotSpunForSoonAfterALongOne) {
  FiberRecord record = trained({.sleep = 10us});
  record.note_sleep(1ms);
  EXPECT_EQ(record.expected_sleep(), 0us);
  for (int i = 0; i < 3; ++i) record.note_sleep(10us);
  EXPECT_EQ(record.expected_sleep(), record.short_sleep());
}

TEST(MoveCost, IsAtMostARefill) {
  EXPECT_NEAR(micros(trained({.run = 1ms, .move_cost = 3ms}).move_cost()),
              micros(tuning::longest_refill), 0.1);
}

TEST(MoveCost, IsNothingUntilThereAreRunsOfBothSortsToCompare) {
  FiberRecord always_moved;
  FiberRecord never_moved;
  for (int i = 0; i < 5; ++i) {
    always_moved.note_run({.length = 40us, .moved = Distance::llc});
    never_moved.note_run({.length = 40us});
  }
  EXPECT_EQ(always_moved.move_cost(), 0us);
  EXPECT_EQ(never_moved.move_cost(), 0us);
}

TEST(MoveCost, ShrugsOffOnePreemptedRun) {
  FiberRecord record = trained({.run = 10us});
  record.note_run({.length = 4ms, .moved = Distance::llc});
  EXPECT_LT(record.run(), 20us);
  EXPECT_LT(record.move_cost(), 30us);
}

TEST(FiberLoad, IsItsShareOfTimeRunnable) {
  EXPECT_NEAR(trained({.run = 10us, .sleep = 30us}).load(), full_load / 4.0, 4);
}

TEST(Reserving, TheLatestWindowOwnsTheWorker) {
  ReservationBook book;
  const FiberRecord record = trained({.sleep = 100us});
  ASSERT_TRUE(book.reserve({}, me, record, start));
  EXPECT_EQ(book.current().until, start + record.short_sleep());
  EXPECT_FALSE(book.reserve({}, someone_else, trained({.sleep = 20us}), start + 10us));
  EXPECT_EQ(book.current().owner, me);
  EXPECT_TRUE(book.reserve({}, someone_else, record, start + 10us));
  EXPECT_EQ(book.current().owner, someone_else);
}

TEST(Reserving, NeedsShortSleepsAndThePolicy) {
  ReservationBook book;
  EXPECT_FALSE(book.reserve({}, me, trained({.sleep = 1ms}), start));
  EXPECT_FALSE(book.reserve(Policy::parse("previous-first"), me, trained({.sleep = 50us}), start));
}

TEST(Reserving, EachHasOneOutcome) {
  ReservationBook book;
  const FiberRecord record = trained({.sleep = 100us});
  book.reserve({}, me, record, start);
  EXPECT_EQ(book.admit(me, start + 50us, start + 50us), Outcome::honoured);
  EXPECT_FALSE(book.is_open());

  book.reserve({}, me, record, start);
  EXPECT_EQ(book.lapse(start + 50us), Outcome::none);
  EXPECT_EQ(book.lapse(start + 100us), Outcome::expired);

  book.reserve({}, me, record, start);
  EXPECT_EQ(book.admit(someone_else, start, start + 10us), Outcome::overridden);
  EXPECT_TRUE(book.current().holds(start + 20us));
  EXPECT_EQ(book.admit(me, start + 50us, start + 50us), Outcome::none);
  EXPECT_FALSE(book.is_open());
}

TEST(Spinning, CoversShortSpellsOnly) {
  SpinRecord spin;
  EXPECT_EQ(spin.begin({}, 10us, false), tuning::slowest_wake);
  EXPECT_EQ(spin.begin(Policy::parse("default,spin=off"), 10us, false), 0ns);
  for (int i = 0; i < 20; ++i) spin.end({5ms, 10us});
  EXPECT_EQ(spin.begin({}, 300us, false), 0ns);
  EXPECT_EQ(spin.begin({}, 10us, false), tuning::slowest_wake);
}

TEST(MinimumRun, IsFixedOrScaledByTheQueue) {
  const Policy fixed = Policy::parse("default,min_run=fixed");
  const Policy scaled = Policy::parse("default,min_run=scaled");
  EXPECT_FALSE(should_give_way(fixed, Priority::normal, 99us, {0, 9, 0}));
  EXPECT_TRUE(should_give_way(fixed, Priority::normal, 100us, {0, 1, 0}));
  EXPECT_FALSE(should_give_way(fixed, Priority::normal, 1s, {}));
  EXPECT_EQ(min_run(scaled, 3), 1ms);
  EXPECT_EQ(min_run(scaled, 4), 3ms);
  EXPECT_EQ(min_run(scaled, 6), 3ms);
  EXPECT_EQ(min_run(scaled, 7), 6ms);
}

TEST(MinimumRun, EndsForAHigherPriority) {
  EXPECT_TRUE(should_give_way({}, Priority::background, 1us, {0, 1, 0}));
  EXPECT_FALSE(should_give_way({}, Priority::high, 1us, {0, 1, 1}));
}

class GroupPreference : public testing::Test {
 protected:
  LlcId run_for(int reviews, Duration in_first, Duration in_second) {
    LlcId preferred = no_llc;
    for (int i = 0; i < reviews; ++i) {
      record.add(LlcId{0}, in_first, in_first);
      record.add(LlcId{1}, in_second, in_second);
      model.time += 2ms;
      preferred = record.review(model);
    }
    return preferred;
  }

  Model model{"l3:2 core:4 pu:2"};
  GroupRecord record{2};
};

TEST_F(GroupPreference, PassesOnlyToAChallengerWithTwiceTheRunTime) {
  EXPECT_EQ(run_for(20, 1ms, 0ms), LlcId{0});
  EXPECT_EQ(run_for(100, 1ms, 1900us), LlcId{0});
  EXPECT_EQ(run_for(100, 1ms, 2100us), LlcId{1});
}

TEST_F(GroupPreference, PassesToAnyChallengerThatIsAheadOnceTheGroupHasIdled) {
  run_for(20, 1ms, 0ms);
  ASSERT_EQ(run_for(100, 1ms, 1500us), LlcId{0});
  model.time += tuning::group_idle;
  EXPECT_EQ(run_for(1, 1ms, 1500us), LlcId{1});
}

TEST_F(GroupPreference, LapsesWhenTheLlcIsOverHalfBusy) {
  for (unsigned worker = 0; worker < 4; ++worker) model[worker].load = 3 * full_load;
  EXPECT_EQ(run_for(5, 1ms, 0ms), LlcId{0});
  model[4].load = full_load;
  EXPECT_EQ(run_for(1, 1ms, 0ms), no_llc);
}

TEST_F(GroupPreference, LapsesWhenTheGroupWouldFillTheLlcOrIdles) {
  EXPECT_EQ(run_for(20, 10ms, 8ms), no_llc);
  EXPECT_FALSE(group_went_idle(start, start + 49ms));
  EXPECT_TRUE(group_went_idle(start, start + 50ms));
}

}  // namespace
}  // namespace hearth::test
