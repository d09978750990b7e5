// The weights are a matter of tuning, so these check the rule's shape, with room on either side.
#include "threads/thread_record.hpp"

#include <gtest/gtest.h>

#include <optional>

namespace hearth::detail {
namespace {

class ThreadRecords : public testing::Test {
 protected:
  static constexpr int most_calls = 100'000;

  // One call in `period` waits. Nothing is returned if the thread stays.
  std::optional<int> calls_before_leaving(int period = 1) {
    for (int calls = 0; calls < most_calls; ++calls) {
      const auto count_switches = [this] {
        ++counts;
        return switches_;
      };
      if (record.is_due_to_leave(count_switches)) return calls;
      if (calls % period == 0) ++switches_;
    }
    return std::nullopt;
  }

  // Of those that do not wait.
  int calls_before_returning() {
    int calls = 0;
    while (calls < most_calls && record.note_call(false)) ++calls;
    return calls;
  }

  void wait_on_a_worker(int times) {
    for (int i = 0; i < times; ++i) EXPECT_TRUE(record.note_call(true));
  }

  int calls_on_kernel_thread_after(int waits) {
    wait_on_a_worker(waits);
    record.end_stay();
    return calls_before_leaving().value_or(most_calls);
  }

  ThreadRecord record{ThreadRecord::shortest_spell};
  int counts = 0;  // each of which is a system call

 private:
  std::int64_t switches_ = 1'000'000;
};

TEST_F(ThreadRecords, AThreadThatWaitsSoonLeavesAndIsDueUntilItHas) {
  const int calls = calls_before_leaving().value_or(most_calls);
  EXPECT_GE(calls, 2);
  EXPECT_LE(calls, 32);
  EXPECT_EQ(calls_before_leaving(), 0);
}

TEST_F(ThreadRecords, AThreadThatSeldomWaitsStaysOnItsKernelThreadCheaplyUntilItsWorkChanges) {
  EXPECT_EQ(calls_before_leaving(200), std::nullopt);
  EXPECT_LT(counts, most_calls / 500);
  EXPECT_NE(calls_before_leaving(), std::nullopt);
}

TEST_F(ThreadRecords, ShortStaysDoubleTheTimeOnItsKernelThreadUpToALimit) {
  const int first = calls_on_kernel_thread_after(1);
  EXPECT_GT(first, 0);
  EXPECT_EQ(calls_on_kernel_thread_after(1), 2 * first);
  for (int i = 0; i < 70; ++i) calls_on_kernel_thread_after(1);
  const int longest = calls_on_kernel_thread_after(1);
  EXPECT_LT(longest, most_calls);
  EXPECT_EQ(calls_on_kernel_thread_after(1), longest);
}

TEST_F(ThreadRecords, OneStayThatPaysWipesTheSlate) {
  const int first = calls_on_kernel_thread_after(1);
  for (int i = 0; i < 5; ++i) calls_on_kernel_thread_after(1);
  EXPECT_EQ(calls_on_kernel_thread_after(100), 0);
  EXPECT_EQ(calls_on_kernel_thread_after(1), first);
}

TEST_F(ThreadRecords, CallsThatNeverWaitSendAThreadBackAndEachStayBeginsAfresh) {
  const int first = calls_before_returning();
  EXPECT_LT(first, most_calls);
  EXPECT_GT(calls_on_kernel_thread_after(0), 0);
  EXPECT_EQ(calls_before_returning(), first);
}

TEST_F(ThreadRecords, WaitsPayForOtherCallsButCannotBeSavedUpWithoutLimit) {
  const auto burst_after = [this](int waits) {
    record = ThreadRecord{ThreadRecord::shortest_spell};
    wait_on_a_worker(waits);
    return calls_before_returning();
  };
  EXPECT_GT(burst_after(1), burst_after(0) + 1);
  EXPECT_EQ(burst_after(10'000), burst_after(1000));
}

TEST_F(ThreadRecords,
       NewThreadsStayOnKernelThreadsLongerWhileOthersLivesWouldNotHavePaidForAFiber) {
  std::int64_t spell = ThreadRecord::shortest_spell;
  wait_on_a_worker(1);
  EXPECT_EQ(record.revise(spell, 0), 2 * spell);
  for (int i = 0; i < 70; ++i) spell = record.revise(spell, 0);
  EXPECT_EQ(record.revise(spell, 0), spell);
  EXPECT_EQ(record.revise(spell, 1000), spell / 2) << "Waits off the workers count too.";

  wait_on_a_worker(1000);
  EXPECT_EQ(record.revise(spell, 0), spell / 2);
  EXPECT_EQ(record.revise(ThreadRecord::shortest_spell, 0), 0);

  record = ThreadRecord{spell};
  EXPECT_EQ(calls_before_leaving(), spell);
  record = ThreadRecord{0};
  EXPECT_EQ(calls_before_leaving(), 0);
}

}  // namespace
}  // namespace hearth::detail
