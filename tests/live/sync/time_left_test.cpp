// Reading the deadline in force, and handing it on.
#include "support/live.hpp"

namespace hearth::test {
namespace {

HEARTH_SUITE(TimeLeft, 1U, 2U);

TEST_P(TimeLeft, IsThatOfTheEarliestDeadlineOnFibersAndThreads) {
  const auto check = [] {
    EXPECT_FALSE(Deadline::current() || Deadline::time_left());
    const Clock::time_point end = Clock::now() + 2h;
    const Deadline outer{end};
    const Deadline later{end + 1h};
    EXPECT_EQ(Deadline::current(), end);
    EXPECT_GT(Deadline::time_left(), 1h);
    EXPECT_LE(Deadline::time_left(), 2h);
    const Deadline passed{end - 3h};
    EXPECT_EQ(Deadline::time_left(), 1ms);
    const Shield shield;
    EXPECT_FALSE(Deadline::current());
  };
  check();
  run(check);
}

TEST_P(TimeLeft, IsNeverWhatADriverTakesForNoLimit) {
  const auto check = [] {
    EXPECT_FALSE(Deadline::has_passed());
    const Deadline distant{forever};
    EXPECT_FALSE(Deadline::has_passed());
    const Deadline brief{900us};
    EXPECT_EQ(Deadline::time_left(), 1ms);
    hold_until(Deadline::has_passed);
    EXPECT_EQ(Deadline::time_left(), 1ms);
    const Shield shield;
    EXPECT_FALSE(Deadline::has_passed());
  };
  check();
  run(check);
}

TEST_P(TimeLeft, ABlockingCallIsToldItsCallersDeadlineButNotBoundByIt) {
  BlockingPool pool{{.name = "db"}};
  run([&] {
    const Clock::time_point end = Clock::now() + forever;
    const Deadline limit{end};
    EXPECT_EQ(blocking([&] { return pool.run(Deadline::current); }).value(), end);
    blocking([&] {
      EXPECT_FALSE(run(Deadline::current));
      const Deadline later{end + 1s};
      EXPECT_EQ(Deadline::current(), end);
      const Deadline sooner{end - 1s};
      EXPECT_EQ(Deadline::current(), end - 1s);
      const Shield shield;
      EXPECT_FALSE(Deadline::current());
    }).value();

    const auto outlast = [] {
      hold_until(Deadline::has_passed);
      EXPECT_TRUE(WaitGroup{}.wait());
    };
    for (auto span = 1ms;; span *= 2) {  // until the call starts in time
      const Deadline brief{span};
      if (blocking(outlast)) break;
    }
  });
}

TEST_P(TimeLeft, ASpawnedTaskHasOnlyTheDeadlineThatItIsHanded) {
  run([] {
    EXPECT_FALSE(spawn({.deadline = Deadline::current()}, Deadline::current).join());
    const Deadline limit{1ms};
    EXPECT_FALSE(spawn(Deadline::current).join());
    auto sleeper =
        spawn({.deadline = Deadline::current()}, [] { return this_fiber::sleep_for(forever); });
    EXPECT_EQ(sleeper.join().error(), std::errc::timed_out);
    EXPECT_EQ(spawn({.deadline = Clock::time_point::min()}, Deadline::time_left).join(), 1ms);
  });
}

TEST_P(TimeLeft, AScopesChildHasTheEarliest) {
  run([] {
    const Clock::time_point end = Clock::now() + forever;
    const Deadline limit{end};
    Scope scope;
    scope.spawn({.deadline = end + 1s}, [&] { EXPECT_EQ(Deadline::current(), end); });
    scope.spawn({.deadline = end - 1s}, [&] { EXPECT_EQ(Deadline::current(), end - 1s); });
    scope.join();
  });
}

}  // namespace
}  // namespace hearth::test
