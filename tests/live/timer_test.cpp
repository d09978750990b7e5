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

TEST_P(Timers, FireInOrderOnOneWorker) {
  std::vector<int> order;
  run([&] {
    Channel<Clock::time_point> bases{5};
    Scope scope;
    for (const int place : {3, 0, 4, 1, 2}) {
      scope.spawn({.worker = 0}, [&, place] {
        const Clock::time_point due = bases.recv().value() + (place * 1ms);
        const bool in_time = Clock::now() < due - (place * 1ms);
        this_fiber::sleep_until(due);
        if (in_time) order.push_back(place);
      });
    }
    const Clock::time_point base = Clock::now() + 30ms;
    for (int i = 0; i < 5; ++i) bases.send(base);
    scope.join();
  });
  EXPECT_TRUE(std::ranges::is_sorted(order));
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

TEST_P(Timers, NestedDeadlinesTakeTheEarliestAndUnwind) {
  run([] {
    {
      const Deadline outer{1ms};
      const Deadline inner{forever};
      EXPECT_EQ(this_fiber::sleep_for(forever).error(), std::errc::timed_out);
      EXPECT_EQ(this_fiber::sleep_for(0s).error(), std::errc::timed_out);
    }
    EXPECT_TRUE(this_fiber::sleep_for(10us));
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
