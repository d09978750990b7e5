#include "threads/crowding.hpp"

#include <gtest/gtest.h>

namespace hearth::detail {
namespace {

class Crowds : public testing::Test {
 protected:
  // Notes a crowd, and lets the time pass for which the threads then stay off the workers.
  Duration absence() {
    const Instant began = now;
    for (crowding.note(now); crowding.keeps_threads_back(now); now += std::chrono::milliseconds{1})
      crowding.note(now);
    return now - began;
  }

  Crowding crowding;
  Instant now{std::chrono::hours{1}};
};

TEST_F(Crowds, KeepThreadsBackTwiceAsLongEachTimeUpToALimit) {
  EXPECT_FALSE(crowding.keeps_threads_back(now));
  for (Duration each = Crowding::shortest_absence; each <= Crowding::longest_absence; each *= 2)
    EXPECT_EQ(absence(), each);
  EXPECT_EQ(absence(), Crowding::longest_absence);
}

TEST_F(Crowds, DoNotCountWhileMoreAndMoreThreadsAreAway) {
  for (int thread = 0; thread < 10; ++thread, now += Crowding::settling / 2) {
    crowding.note_leaving(now);
    EXPECT_EQ(absence(), Duration::zero());
  }
  now += Crowding::settling;
  crowding.note_return();
  crowding.note_leaving(now);
  EXPECT_EQ(absence(), Crowding::shortest_absence) << "one has only taken another's place";
}

TEST_F(Crowds, DoNotCountWhileASecondBurstLeavesButDoIfTheGrowthNeverEnds) {
  for (int thread = 0; thread < 100; ++thread) crowding.note_leaving(now);
  for (int thread = 0; thread < 100; ++thread) crowding.note_return();
  const Instant began = now += Crowding::memory;
  for (crowding.note_leaving(now); !crowding.is_settled(now); crowding.note_leaving(now))
    now += Crowding::settling / 2;
  EXPECT_EQ(now - began, Crowding::longest_growth);
}

TEST_F(Crowds, AreForgottenOnceTheThreadsHaveBeenBackForAWhile) {
  absence();
  EXPECT_GT(absence(), Crowding::shortest_absence);
  now += Crowding::memory;
  EXPECT_EQ(absence(), Crowding::shortest_absence);
}

}  // namespace
}  // namespace hearth::detail
