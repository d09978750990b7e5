#include <algorithm>
#include <vector>

#include "support/live.hpp"

namespace hearth::test {
namespace {

HEARTH_SUITE(Timers, 1U, 2U, 8U);

TEST_P(Timers, NeverEndEarly) {
  run([] {
    Scope scope;
    for (int fiber = 0; fiber < 20; ++fiber) {
      scope.spawn([fiber] {
        for (int i = 0; i < 50; ++i) {
          const auto span = ((fiber * 13) + i) * 1us;
          const Clock::time_point start = Clock::now();
          ASSERT_TRUE(this_fiber::sleep_for(span));
          ASSERT_GE(Clock::now() - start, span);
        }
      });
    }
    scope.join();
  });
}

// In virtual time, under several orders, so that each can say exactly when.
class ExactTimers : public testing::TestWithParam<std::uint64_t> {
 protected:
  template <class F>
  void run(F body) {
    Runtime{Options{.virtual_time = VirtualTime{GetParam()}}}.run([&] {
      began_ = RuntimeClock::now();
      body();
    });
  }

  [[nodiscard]] Clock::duration elapsed() const { return RuntimeClock::now() - began_; }

 private:
  Clock::time_point began_;
};
INSTANTIATE_TEST_SUITE_P(, ExactTimers, testing::Values(1, 2, 3));

TEST_P(ExactTimers, FireInOrderAndOnTimeAmongCancelledOnes) {
  std::vector<Clock::duration> fired;
  run([&] {
    std::vector<Task<void>> sleepers;
    for (int i = 0; i < 900; ++i) {
      sleepers.push_back(spawn([&, due = 1h + (i * 7919 % 300 * 1min) + 1ns] {
        if (!this_fiber::sleep_for(due)) return;
        EXPECT_EQ(elapsed(), due);
        fired.push_back(due);
      }));
    }
    this_fiber::sleep_for(30min);
    for (std::size_t i = 0; i < sleepers.size(); i += 3) sleepers[i].cancel();
    for (Task<void>& sleeper : sleepers) sleeper.join();
  });
  EXPECT_EQ(fired.size(), 600U);
  EXPECT_TRUE(std::ranges::is_sorted(fired));
}

TEST_P(ExactTimers, EndEachKindOfWait) {
  run([&] {
    EXPECT_FALSE(Channel<int>{0}.recv_for(1h));
    EXPECT_FALSE(Semaphore{0}.acquire_for(1h));
    EXPECT_FALSE(Event{}.wait_for(1h));
    EXPECT_FALSE(spawn([] { this_fiber::sleep_for(2h); }).join_for(1h));
    EXPECT_EQ(elapsed(), 4h);
  });
}

TEST_P(ExactTimers, TickAtWholePeriodsAndCountWhatWasMissed) {
  run([&] {
    Ticker ticker{1min};
    this_fiber::sleep_for(150s);
    EXPECT_EQ(ticker.wait().value(), 2U);
    EXPECT_EQ(ticker.wait().value(), 1U);
    EXPECT_EQ(elapsed(), 3min);
  });
}

TEST_P(ExactTimers, NestedDeadlinesTakeTheEarliestAndUnwind) {
  run([&] {
    {
      const Deadline outer{1min};
      const Deadline inner{forever};
      EXPECT_EQ(this_fiber::sleep_for(forever).error(), std::errc::timed_out);
      EXPECT_EQ(this_fiber::sleep_for(0s).error(), std::errc::timed_out);
    }
    EXPECT_TRUE(this_fiber::sleep_for(forever));
    EXPECT_EQ(elapsed(), 1min + forever);
  });
}

TEST_P(Timers, TakeZeroNegativeAndEndlessDurations) {
  run([] {
    EXPECT_TRUE(this_fiber::sleep_for(0s));
    EXPECT_TRUE(this_fiber::sleep_for(std::chrono::hours::min()));
    EXPECT_TRUE(this_fiber::sleep_until(Clock::time_point::min()));
    const Deadline endless{std::chrono::hours::max()};
    EXPECT_TRUE(this_fiber::sleep_for(10us));
    const Deadline soon{1ms};
    EXPECT_EQ(this_fiber::sleep_for(std::chrono::hours::max()).error(), std::errc::timed_out);
  });
}

TEST_P(Timers, FireWhileOtherFibersOnlyYield) {
  std::atomic<bool> fired = false;
  run([&] {
    Scope scope;
    for (unsigned i = 0; i < 2 * GetParam().workers; ++i) {
      scope.spawn([&] {
        while (!fired) this_fiber::yield();
      });
    }
    fired = this_fiber::sleep_for(1ms).has_value();
  });
  EXPECT_TRUE(fired);
}

}  // namespace
}  // namespace hearth::test
