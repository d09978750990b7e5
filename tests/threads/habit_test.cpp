// The weights are a matter of tuning, so these check the rule's shape, with room on either side.
#include "threads/habit.hpp"

#include <gtest/gtest.h>

#include <optional>

namespace hearth::detail {
namespace {

class Habits : public testing::Test {
 protected:
  static constexpr int patience = 100'000;

  // One call in `period` waits. Nothing is returned if the thread stays.
  std::optional<int> calls_before_leaving(int period = 1) {
    for (int calls = 0; calls < patience; ++calls) {
      const auto count_switches = [this] {
        ++counts;
        return switches_;
      };
      if (habit.is_due_to_leave(count_switches)) return calls;
      if (calls % period == 0) ++switches_;
    }
    return std::nullopt;
  }

  // Of those that do not wait.
  int calls_before_returning() {
    int calls = 0;
    while (calls < patience && habit.note_call(false)) ++calls;
    return calls;
  }

  void wait_on_a_worker(int times) {
    for (int i = 0; i < times; ++i) EXPECT_TRUE(habit.note_call(true));
  }

  int calls_at_home_after(int waits) {
    wait_on_a_worker(waits);
    habit.end_stay();
    return calls_before_leaving().value_or(patience);
  }

  Habit habit{Habit::shortest_spell};
  int counts = 0;  // each of which is a system call

 private:
  std::int64_t switches_ = 1'000'000;
};

TEST_F(Habits, AThreadThatWaitsSoonLeavesAndIsDueUntilItHas) {
  const int calls = calls_before_leaving().value_or(patience);
  EXPECT_GE(calls, 2);
  EXPECT_LE(calls, 32);
  EXPECT_EQ(calls_before_leaving(), 0);
}

TEST_F(Habits, AThreadThatSeldomWaitsStaysAtHomeCheaplyUntilItsWorkChanges) {
  EXPECT_EQ(calls_before_leaving(200), std::nullopt);
  EXPECT_LT(counts, patience / 500);
  EXPECT_NE(calls_before_leaving(), std::nullopt);
}

TEST_F(Habits, ShortStaysDoubleTheTimeAtHomeUpToALimit) {
  const int first = calls_at_home_after(1);
  EXPECT_GT(first, 0);
  EXPECT_EQ(calls_at_home_after(1), 2 * first);
  for (int i = 0; i < 70; ++i) calls_at_home_after(1);
  const int longest = calls_at_home_after(1);
  EXPECT_LT(longest, patience);
  EXPECT_EQ(calls_at_home_after(1), longest);
}

TEST_F(Habits, OneStayThatPaysWipesTheSlate) {
  const int first = calls_at_home_after(1);
  for (int i = 0; i < 5; ++i) calls_at_home_after(1);
  EXPECT_EQ(calls_at_home_after(100), 0);
  EXPECT_EQ(calls_at_home_after(1), first);
}

TEST_F(Habits, CallsThatNeverWaitSendAThreadHomeAndEachStayBeginsAfresh) {
  const int first = calls_before_returning();
  EXPECT_LT(first, patience);
  EXPECT_GT(calls_at_home_after(0), 0);
  EXPECT_EQ(calls_before_returning(), first);
}

TEST_F(Habits, WaitsPayForOtherCallsButCannotBeSavedUpWithoutLimit) {
  const auto burst_after = [this](int waits) {
    habit = Habit{Habit::shortest_spell};
    wait_on_a_worker(waits);
    return calls_before_returning();
  };
  EXPECT_GT(burst_after(1), burst_after(0) + 1);
  EXPECT_EQ(burst_after(10'000), burst_after(1000));
}

TEST_F(Habits, NewThreadsStayAtHomeLongerWhileOthersLivesWouldNotHavePaidForAFiber) {
  std::int64_t spell = Habit::shortest_spell;
  wait_on_a_worker(1);
  EXPECT_EQ(habit.revise(spell, 0), 2 * spell);
  for (int i = 0; i < 70; ++i) spell = habit.revise(spell, 0);
  EXPECT_EQ(habit.revise(spell, 0), spell);
  EXPECT_EQ(habit.revise(spell, 1000), spell / 2) << "Waits at home count too.";

  wait_on_a_worker(1000);
  EXPECT_EQ(habit.revise(spell, 0), spell / 2);
  EXPECT_EQ(habit.revise(Habit::shortest_spell, 0), 0);

  habit = Habit{spell};
  EXPECT_EQ(calls_before_leaving(), spell);
  habit = Habit{0};
  EXPECT_EQ(calls_before_leaving(), 0);
}

}  // namespace
}  // namespace hearth::detail
