#include <gmock/gmock.h>

#include <algorithm>
#include <limits>
#include <vector>

#include "sched/worker.hpp"
#include "support/frozen.hpp"
#include "support/live.hpp"

namespace hearth::test {
namespace {

HEARTH_SUITE(Loops, 1U, 2U, 7U);

TEST_P(Loops, VisitEachIndexOnce) {
  run([] {
    Affinity affinity;
    for (const int size : {0, 1, 2, 5, 31, 32, 33, 1000, 1000, 100'003, 3}) {
      std::vector<int> visits(static_cast<std::size_t>(size));
      ASSERT_TRUE(parallel_for(0, visits.size(), affinity, [&](std::size_t i) { ++visits[i]; }));
      ASSERT_TRUE(parallel_for(-7, size - 7, [&](int from, int to) {
        for (int i = from + 7; i < to + 7; ++i) ++visits[static_cast<std::size_t>(i)];
      }));
      EXPECT_EQ(std::ranges::count(visits, 2), size);
    }
    EXPECT_TRUE(parallel_for(5, 2, [](int /*i*/) { FAIL(); }));
  });
}

TEST_P(Loops, RunUnderAShieldWhileTheRuntimeEnds) {
  std::atomic<int> visits = 0;
  const auto clean_up = [&] {
    EXPECT_FALSE(Event{}.wait());
    const Shield shield;
    EXPECT_TRUE(parallel_for(0, 100, [&](int /*i*/) { ++visits; }));
  };
  Runtime{options()}.spawn(clean_up).detach();
  EXPECT_EQ(visits, 100);
}

TEST_P(Loops, SpanAWholeType) {
  using Limits = std::numeric_limits<std::int64_t>;
  std::atomic<std::uint64_t> covered = 0;
  run([&] {
    return parallel_for(Limits::min(), Limits::max(), [&](std::int64_t from, std::int64_t to) {
      EXPECT_LT(from, to);
      covered += static_cast<std::uint64_t>(to) - static_cast<std::uint64_t>(from);
    });
  }).value();
  EXPECT_EQ(covered, UINT64_MAX);
}

TEST_P(Loops, NestAndWait) {
  std::atomic<int> visits = 0;
  const auto inner = [&](int /*i*/) {
    this_fiber::sleep_for(1us);
    ++visits;
  };
  run([&] {
    return parallel_for(0, 20, [&](int /*i*/) { parallel_for(0, 20, inner).value(); });
  }).value();
  EXPECT_EQ(visits, 400);
}

TEST_P(Loops, EndAtAnExceptionOrADeadline) {
  EXPECT_THROW(static_cast<void>(parallel_for(0, 1, [](int /*i*/) {})), std::logic_error);
  run([] {
    Affinity affinity;
    const auto fail = [](int /*i*/) { throw std::range_error{"no"}; };
    EXPECT_THROW(static_cast<void>(parallel_for(0, 1000, affinity, fail)), std::range_error);
    const auto reuse = [&](int /*i*/) { parallel_for(0, 1, affinity, [](int /*j*/) {}).value(); };
    EXPECT_THAT(message_of<std::logic_error>([&] { return parallel_for(0, 9, affinity, reuse); }),
                testing::HasSubstr("in use"));
    const Deadline limit{1ms};
    const auto sleep = [](int /*i*/) { this_fiber::sleep_for(forever); };
    EXPECT_EQ(parallel_for(0, 1000, affinity, sleep).error(), std::errc::timed_out);
  });
}

TEST_P(Loops, StopWithinAChunkOfACancellation) {
  std::atomic<long> seen = 0;
  std::atomic<long> after = 0;
  run([&] {
    Scope scope;
    std::atomic<bool> is_cancelled = false;
    const auto body = [&](long /*i*/) {
      if (++seen == 100'000) {
        scope.cancel();
        is_cancelled = true;
      }
      if (is_cancelled) ++after;
    };
    scope.spawn(
        [&] { EXPECT_EQ(parallel_for(0, 1L << 40, body).error(), std::errc::operation_canceled); });
    scope.join();
  });
  EXPECT_LE(after, 1024 * GetParam().workers);
}

// These two would last for days if a range were not interrupted.
TEST_P(Loops, StopSoonAfterASiblingsException) {
  std::atomic<long> seen = 0;
  const auto body = [&](long /*i*/) {
    if (++seen == 100'000) throw std::range_error{"no"};
  };
  EXPECT_THROW(run([&] { static_cast<void>(parallel_for(0, 1L << 60, body)); }), std::range_error);
}

TEST_P(Loops, LetATimerRunWhileTheyHoldEveryWorker) {
  run([] {
    Scope scope;
    scope.spawn([] { EXPECT_FALSE(parallel_for(0, 1L << 60, [](long /*i*/) {})); });
    this_fiber::sleep_for(2ms);
  });
}

TEST_P(Loops, SucceedIfNoItemIsLeft) {
  run([] {
    Scope scope;
    scope.spawn([&] { EXPECT_TRUE(parallel_for(0, 1, [&](int /*i*/) { scope.cancel(); })); });
    scope.join();
  });
}

TEST_P(Loops, HaveTheCallersPriorityAndStackSize) {
  const auto body = [](int /*i*/) {
    const detail::Fiber& self = *detail::Worker::current()->running();
    EXPECT_EQ(self.priority, Priority::background);
    EXPECT_EQ(bytes_of(self.stack_class), 4U << 20U);
  };
  const SpawnOptions options{.stack_size = 4U << 20U, .priority = Priority::background};
  EXPECT_TRUE(runtime().spawn(options, [&] { return parallel_for(0, 100, body); }).join());
}

TEST(LoopChunks, OfDearItemsEndAtTheDeadline) {
  Runtime runtime{Options{.virtual_time = VirtualTime{}}};
  int done = 0;
  runtime.run([&] {
    Affinity affinity;
    ASSERT_TRUE(parallel_for(0, 100'000, affinity, [](int /*i*/) {}));
    const Deadline limit{10500us};
    const auto dear = [&](int /*i*/) {
      const Shield computing;
      this_fiber::sleep_for(1ms);
      ++done;
    };
    EXPECT_EQ(parallel_for(0, 100'000, affinity, dear).error(), std::errc::timed_out);
  });
  EXPECT_EQ(done, 11);
}

TEST(LoopChunks, OfARangeStayShortThoughCheapItemsCameFirst) {
  Runtime runtime{Options{.virtual_time = VirtualTime{}}};
  int longest = 0;
  const auto note = [&](int from, int to) { longest = std::max(longest, to - from); };
  runtime.run([&] { parallel_for(0, 1'000'000, note).value(); });
  EXPECT_LE(longest, 1024);
}

TEST(LoopChunks, AreLongerIfEachCallHasAFixedCostButNeverGrowPastThat) {
  Runtime runtime{Options{.virtual_time = VirtualTime{}}};
  runtime.run([] {
    Affinity affinity;
    for (int loop = 0; loop < 4; ++loop) {
      int calls = 0;
      int longest = 0;
      ASSERT_TRUE(parallel_for(0, 1'000'000, affinity, [&](int from, int to) {
        this_fiber::sleep_for(1ms + ((to - from) * 1us));
        ++calls;
        longest = std::max(longest, to - from);
      }));
      EXPECT_LT(calls, 200);
      EXPECT_LT(longest, 8000);
    }
  });
}

TEST(LoopPlacement, NeedsNoStuckWorker) {
  Runtime runtime{Options{.workers = 2, .policy = Policy{}}};
  std::atomic<bool> is_stuck = false;
  std::atomic<bool> is_done = false;
  const auto hog = runtime.spawn({.worker = 1}, [&] {
    is_stuck = true;
    hold_until(is_done);
  });
  hold_until(is_stuck);
  EXPECT_TRUE(runtime.run([] { return parallel_for(0, 100, [](int /*i*/) {}); }));
  is_done = true;
}

// A worker stays in its last range until the other has begun all of its own, so that none is taken.
TEST(LoopPlacement, RemembersWhoRanEachRange) {
  Frozen runtime{Options{.workers = 2}};
  constexpr unsigned ranges = 32;
  Affinity affinity;
  const auto loop = [&](std::array<unsigned, 2> shares) {
    std::array<std::atomic<unsigned>, 2> begun{};
    std::vector<unsigned> workers(ranges);
    const auto body = [&](unsigned i) {
      const unsigned own = workers[i] = this_fiber::worker();
      if (++begun.at(own) == shares.at(own))
        hold_until([&] { return begun.at(1 - own) >= shares.at(1 - own); });
    };
    runtime->run([&] { return parallel_for(0, ranges, affinity, body); }).value();
    return workers;
  };
  const std::vector<unsigned> even = loop({16, 16});
  EXPECT_TRUE(std::ranges::is_sorted(even));
  const std::vector<unsigned> uneven = loop({27, 5});
  EXPECT_EQ(std::ranges::count(uneven, 1U), 5);
  EXPECT_EQ(loop({27, 5}), uneven);
  // Worker 1 now begins with its five, and takes worker 0's last. With no memory it would have 16
  // to 27.
  const std::vector<unsigned> back = loop({20, 12});
  EXPECT_EQ(std::ranges::count(std::span{back}.subspan(21, 4), 0U), 4);
  EXPECT_EQ(std::ranges::count(std::span{back}.last(7), 1U), 7);
}

}  // namespace
}  // namespace hearth::test
