#include "policy/steal.hpp"

#include <gtest/gtest.h>

#include <set>

#include "support/model.hpp"

namespace hearth::test {
namespace {

constexpr const char* two_packages = "pack:2 [numa] l3:1 core:4 pu:2";
constexpr Policy usual{};

Offer offer(Duration patience, LlcId preferred = no_llc) {
  return {start, {patience, trained({.sleep = 10us}).load(), preferred}};
}

Theft<Model> theft(const Model& model, unsigned thief, const Policy& policy = usual) {
  return {policy, model, w(thief), w(0)};
}

TEST(Stealing, PatienceGrowsWithTheThiefsDistance) {
  const Model model{two_packages};
  EXPECT_EQ(theft(model, 1).patience_ends(offer(40us)), start + tuning::least_patience);
  EXPECT_EQ(theft(model, 2).patience_ends(offer(40us)), start + 40us);
  EXPECT_EQ(theft(model, 8).patience_ends(offer(40us)), start + 240us);
  EXPECT_EQ(theft(model, 8).patience_ends(offer(0us)), start);
}

TEST(Stealing, AnImbalanceMustExceedOneAndAHalfFibers) {
  Model model{two_packages};
  model[0].load = full_load;
  model[2].load = full_load / 8;
  EXPECT_TRUE(theft(model, 2).evens(offer(40us)));  // the fiber's load is a half
  model[2].load = full_load / 3;
  EXPECT_FALSE(theft(model, 2).evens(offer(40us)));
}

TEST(Stealing, KeepsAGroupInItsLlcAndFetchesItHome) {
  Model model{two_packages};
  model[0].load = 4 * full_load;
  EXPECT_TRUE(theft(model, 2).evens(offer(40us, LlcId{0})));
  EXPECT_FALSE(theft(model, 8).evens(offer(40us, LlcId{0})));
  EXPECT_EQ(theft(model, 8).patience_ends(offer(40us, LlcId{1})), start);
}

TEST(Stealing, LeavesATimerForItsPatienceButNoLongerThanATimeSlice) {
  const Model model{two_packages};
  EXPECT_EQ(theft(model, 2).timer_stealable_at(offer(40us)), start + 40us);
  EXPECT_EQ(theft(model, 2).timer_stealable_at(offer(1ms)), start + tuning::time_slice);
  EXPECT_EQ(theft(model, 2).timer_stealable_at({start + 1s, {}}), never);
}

TEST(ReservationHole, AReservedWorkerStealsNothingThatAnUnreservedOneCould) {
  Model model{two_packages};
  model.reserve(2, someone_else);
  const Policy strict = Policy::parse("default,reservation=strict");
  const Policy off = Policy::parse("default,reservation=off");
  EXPECT_EQ(theft(model, 2).rightful_thief(), w(2));
  EXPECT_EQ(theft(model, 2, strict).rightful_thief(), no_worker);
  model.make_idle({5});
  EXPECT_EQ(theft(model, 2).rightful_thief(), w(5));
  EXPECT_EQ(theft(model, 2, off).rightful_thief(), w(2));
}

TEST(Stealing, VisitsTheNearestFirstAndEveryoneInTime) {
  const Model model{"pack:2 l3:1 core:40 pu:2"};
  std::set<WorkerId> seen;
  for (unsigned round = 0; round < 200; ++round) {
    std::vector<WorkerId> order;
    visit_victims(model, w(6), round, round % 2 == 0, [&](WorkerId victim) {
      order.push_back(victim);
      return false;
    });
    EXPECT_EQ(order.front(), w(7));
    EXPECT_LE(order.size(), (2 * tuning::look_size) + 1);
    seen.insert(order.begin(), order.end());
  }
  EXPECT_EQ(seen.size(), 159U);
  EXPECT_FALSE(seen.contains(w(6)));
}

TEST(Balance, ComparesWithEveryOtherWorkerInTime) {
  const Model model{two_packages};
  std::set<WorkerId> seen;
  for (unsigned round = 0; round < 1000; ++round) {
    seen.insert(balance_partner(model.topology(), w(3), round));
  }
  EXPECT_EQ(seen.size(), 15U);
  EXPECT_FALSE(seen.contains(w(3)));
}

}  // namespace
}  // namespace hearth::test
