// The admission policy, in front of simulated services. load_history_test.cpp gives them a past.
#include <gtest/gtest.h>

#include "support/overload.hpp"

namespace hearth::test::overload {
namespace {

using namespace std::chrono_literals;
using detail::Instant;
using detail::policy::Gate;
using detail::policy::Pass;
using enum Shape::Limit;
using enum Shape::Spread;

class Overload : public testing::TestWithParam<Shape> {};

INSTANTIATE_TEST_SUITE_P(
    , Overload,
    testing::Values(
        Shape{.name = "quick_cpu", .limit = workers, .servers = 1, .time = 500e-6},
        Shape{.name = "cpu_in_passes", .limit = workers, .servers = 1, .time = 2e-3, .passes = 5},
        Shape{.name = "shared_cpu", .servers = 1, .time = 2e-3, .passes = 8}, Shape{.name = "pool"},
        Shape{.name = "aborting_pool", .aborts = true}),
    testing::PrintToStringParamName());

TEST_P(Overload, RandomArrivalsBelowCapacityAreHardlyEverRefused) {
  const Model model{GetParam(), {{3, 0.7}, {1, 0.05}, {2, 0.7}}, 2};
  EXPECT_LT(model.between(0, 6).refused_share(), 0.001);
}

TEST_P(Overload, GoodputHoldsFromTheOnsetAndRefusalsEndWithTheSurge) {
  for (const double load : {2.0, 4.0}) {
    Model model{GetParam(), {{1, 0.5}}, 3};
    EXPECT_GT(model.run({3, load}).goodput, 0.93) << load;
    model.run({0.5, 0.5});
    const Tally after = model.run({1, 0.5});
    EXPECT_EQ(after.refused, 0) << load;
    EXPECT_LT(after.slowest, 0.05) << load;
  }
}

TEST_P(Overload, GoodputHoldsFromAColdStart) {
  EXPECT_GT((Model{GetParam(), {}, 4}.run({3, 4}).goodput), 0.85);
}

TEST_P(Overload, GoodputHoldsAfterAStall) {
  Model model{GetParam(), {{1, 0.5}, {.length = 2, .load = 0.7, .is_stalled = true}}, 4};
  EXPECT_GT(model.run({3, 4}).goodput, 0.85);
}

TEST_P(Overload, TheLimitFollowsAChangeOfCapacity) {
  for (const double slowdown : {0.5, 2.0}) {
    Model model{GetParam(), {{1, 2}, {0.5, 3, slowdown}}, 5};
    EXPECT_GT(model.run({1, 3, slowdown}).goodput, 0.95) << slowdown;
  }
}

TEST_P(Overload, AClosedLoopIsRefusedOnlyIfItsQueueIsTooLong) {
  const auto clients_for = [](double wait) {
    return static_cast<unsigned>(wait * GetParam().capacity());
  };
  EXPECT_EQ((Model{GetParam(), {}, 6}.run({.length = 2, .clients = clients_for(0.04)}).refused), 0);
  const Model crowded{GetParam(), {{.length = 3, .clients = clients_for(0.4)}}, 6};
  EXPECT_GT(crowded.between(1.5, 3).goodput, 0.9);
}

TEST_P(Overload, LowerPrioritiesAreRefusedFirst) {
  const Model model{GetParam(), {{1, 0.5}, {.length = 3, .load = 2, .priorities = {12, 2, 1}}}, 6};
  EXPECT_GT(model.between(2, 4, Priority::background).refused_share(), 0.5);
  EXPECT_LT(model.between(2, 4, Priority::normal).refused_share(), 0.05);
  EXPECT_LT(model.between(2, 4, Priority::high).refused_share(), 0.01);
}

TEST(Gates, FiftyThousandRequestsASecondAreServedInTime) {
  const Shape shape{.servers = 50, .time = 1e-3, .deadline = 0.05};
  EXPECT_GT((Model{shape, {{0.1, 0.5}}, 1}.run({0.5, 2}).goodput), 0.9);
}

TEST(Gates, RequestsThatEndAtOnceDoNotHideAQueue) {
  for (const double deadline : {0.1, 5.0}) {
    for (const double cached : {0.02, 0.1}) {
      for (unsigned seed = 0; seed < 4; ++seed) {
        const Shape shape{.servers = 8,
                          .time = 0.02,
                          .deadline = deadline,
                          .aborts = seed % 2 == 0,
                          .cached = cached};
        Model model{shape, {{2, 0.5}, {6 * deadline, 4}}, seed};
        EXPECT_GT(model.run({10, 4}).goodput, 0.85) << deadline << ' ' << cached << ' ' << seed;
      }
    }
  }
}

TEST(Gates, ABurstThatDrainsIsNotRefused) {
  for (const Shape::Limit limit : {workers, back_end}) {
    for (const bool tells : {true, false}) {
      const Shape shape{
          .limit = limit, .servers = 4, .time = 2e-3, .deadline = 1, .tells_deadline = tells};
      const Tally all = Model{shape, {{1, 0.3}, {0.01, 30}, {1, 0.3}}, 7}.between(0, 2);
      EXPECT_GT(all.slowest, 0.25);
      EXPECT_EQ(all.refused, 0) << tells;
    }
  }
}

TEST(Gates, AQueueThatWaitedThroughAStallIsRefusedOnlyIfItGoesOnGrowing) {
  for (const detail::Duration stall : {400ms, 700ms, 3000ms}) {
    const Instant start{24h};
    Gate gate;
    const auto ask = [&](detail::Duration time, std::size_t queue_length) {
      Pass pass;
      const Verdict verdict =
          gate.enter({.now = start + time, .queued = time, .queue_length = queue_length}, pass);
      if (verdict == Verdict::admitted) gate.leave(pass, start + time);
      return verdict;
    };
    ask(0ms, 0);
    for (int step = 0; step < 5; ++step)
      EXPECT_EQ(ask(stall + (step * 100ms), 25), Verdict::admitted) << step;
    EXPECT_EQ(ask(stall + 600ms, 25), Verdict::admitted);
    EXPECT_EQ(ask(stall + 700ms, 50), Verdict::workers_busy);
  }
}

TEST(Gates, ABurstAfterALullIsNotRefused) {
  const Shape shape{.limit = nothing, .servers = 1};
  EXPECT_EQ((Model{shape, {{2, 0.1}, {0.002, 1000}, {1, 0.1}}, 7}.between(0, 3).refused), 0);
}

TEST(Gates, ClientsThatAllBeginAtOnceAreNotRefused) {
  const Shape shape{.servers = 4, .time = 200e-6, .spread = exponential, .deadline = 10};
  Model model{shape, {{.length = 0.001, .clients = 1}}, 7};
  EXPECT_EQ(model.run({.length = 1, .clients = 64}).refused, 0);
}

TEST(Gates, ALongDeadlineIsHonoured) {
  for (const Shape::Limit limit : {workers, back_end}) {
    const Shape shape{.limit = limit, .servers = 4, .deadline = 10};
    const Tally all = Model{shape, {{1, 0.5}, {2, 2}, {4, 0.1}}, 7}.between(0, 7);
    EXPECT_GT(all.slowest, 1.5);
    EXPECT_EQ(all.refused, 0);
  }
}

TEST(Gates, AnUnevenBackEndWithNoQueueIsNotRefused) {
  for (const bool tells : {true, false}) {
    Model model{{.limit = nothing, .servers = 5, .tells_deadline = tells}, {}, 8};
    for (const double slowdown : {0.2, 4.0, 0.2, 9.0, 1.0, 6.0, 0.2})
      EXPECT_EQ(model.run({1, 1, slowdown}).refused, 0) << slowdown;
  }
}

TEST(Gates, DeadlinesThatAreTooShortDoNotShutOtherClientsOut) {
  for (const double patient : {0.02, 0.2}) {
    for (const bool aborts : {true, false}) {
      const Shape shape{.limit = nothing,
                        .servers = 20,
                        .time = 0.04,
                        .deadline = 0.03,
                        .long_deadline = 5,
                        .aborts = aborts,
                        .patient = patient};
      EXPECT_LT((Model{shape, {{10, 1}}, 1}.run({20, 1}).refused_share()), 0.1) << patient;
    }
  }
}

TEST(Gates, NorDoesABackEndThatFailsMostRequests) {
  for (const double lost : {0.8, 0.9}) {
    const Shape shape{.limit = nothing, .servers = 5, .lost = lost};
    EXPECT_LT((Model{shape, {{10, 1}}, 1}.run({20, 1}).refused_share()), 0.1) << lost;
  }
}

// While the back end is stalled, the hits in the cache make its misses look like the requests' own.
TEST(Gates, AQueueIsFoundSoonAfterMissesThatNoLimitCouldCure) {
  const Shape shape{.servers = 8, .aborts = true, .cached = 0.1};
  for (const auto& [stall, delay] : {std::pair{1.0, 1.0}, std::pair{20.0, 4.0}}) {
    for (unsigned seed = 0; seed < 4; ++seed) {
      Model model{shape, {{1, 0.5}, {.length = stall, .load = 1, .is_stalled = true}}, seed};
      model.run({delay, 4});
      EXPECT_GT(model.run({1, 4}).goodput, 0.85) << stall << ' ' << seed;
    }
  }
}

TEST(Gates, RequestsThatAreLostDoNotExcuseAQueue) {
  const Shape shape{.servers = 8, .time = 0.1, .deadline = 1, .lost = 0.5};
  for (unsigned seed = 1; seed <= 4; ++seed)
    EXPECT_GT((Model{shape, {{5, 0.5}, {15, 4}}, seed}.run({120, 4}).goodput), 0.8) << seed;
}

TEST(Gates, ABackEndThatIsSlowerThanTheDeadlineIsNotFlooded) {
  constexpr unsigned seeds = 8;
  constexpr int seconds = 20;
  double mean_backlog = 0;
  for (unsigned seed = 0; seed < seeds; ++seed) {
    Model model{{.servers = 8, .cached = 0.1}, {{3, 0.5}, {15, 0.8, 15}}, seed};
    for (int second = 0; second < seconds; ++second) {
      model.run({1, 4, 15});
      mean_backlog += model.backlog() / seeds / seconds;
    }
  }
  EXPECT_LT(mean_backlog, 3);
}

TEST(Gates, MissesBehindABacklogAreNotTheRequestsOwn) {
  const Shape shape{.servers = 1, .time = 0.02, .long_deadline = 30, .patient = 0.1};
  for (unsigned seed = 1; seed <= 8; ++seed) {
    Model model{shape, {{5, 0.5}, {10, 1, 15}, {10, 4}}, seed};
    EXPECT_GT(model.run({30, 4}).goodput, 0.85) << seed;
  }
}

TEST(Gates, ShortDeadlinesCauseNoRefusalsWhileHalfOfTheClientsHaveTimeToSpare) {
  Shape shape{.limit = nothing, .time = 0.04, .deadline = 0.02, .long_deadline = 1, .aborts = true};
  for (unsigned seed = 0; seed < 8; ++seed) {
    shape.patient = seed % 2 == 0 ? 0.5 : 0.9;
    Model model{shape, {{1, 1}, {.length = 1, .load = 1, .is_stalled = true}, {10, 1}}, seed};
    EXPECT_LT(model.run({20, 1}).refused_share(), 0.01) << seed;
  }
}

TEST(Gates, LongDeadlinesDoNotHideAQueueThatMakesOthersMiss) {
  const Shape shape{.servers = 8, .long_deadline = 2, .patient = 0.3};
  for (unsigned seed = 0; seed < 8; ++seed) {
    Model model{shape, {{1, 0.5}, {.length = 0.5, .load = 1, .is_stalled = true}, {5, 2}}, seed};
    EXPECT_GT(model.run({2, 2}).goodput, 0.85) << seed;
  }
}

// In these histories, a slow spell makes a queue look like the requests' own time.
TEST(Gates, AFindingEndsWithTheSlowSpellThatMadeIt) {
  const Shape shape{.servers = 32, .time = 0.05, .spread = exponential, .deadline = 0.5};
  for (const unsigned seed : {53U, 366U}) {
    Model model{shape, random_history(2000 + seed), seed};
    model.run({1, 2});
    model.run({3, 2});
    EXPECT_GT(model.run({3, 2}).goodput, 0.85) << seed;
  }
}

TEST(Gates, ASlowServiceWithNoDeadlineIsNotRefused) {
  for (const double time : {0.3, 3.0}) {
    const Shape shape{.limit = nothing, .servers = 100, .time = time, .tells_deadline = false};
    EXPECT_EQ((Model{shape, {}, 9}.run({10, 1}).refused), 0) << time;
  }
}

TEST(Gates, TheTimeInsideCountsOneAndAHalfTimesAgainstTheWait) {
  const auto verdict_after = [](detail::Duration inside, detail::Duration queued) {
    const Instant start{24h};
    Gate gate;
    Pass pass;
    gate.enter({start, 0ms, start + 100ms}, pass);
    gate.leave(pass, start + inside);
    return gate.enter({start + inside, queued, start + inside + 100ms}, pass);
  };
  EXPECT_EQ(verdict_after(40ms, 19ms), Verdict::admitted);
  EXPECT_EQ(verdict_after(40ms, 21ms), Verdict::workers_busy);
  EXPECT_EQ(verdict_after(90ms, 12ms), Verdict::admitted) << "an eighth is always allowed";
  EXPECT_EQ(verdict_after(90ms, 13ms), Verdict::workers_busy);
}

TEST(Gates, AFewLongDeadlinesDoNotHideAStall) {
  const Shape shape{.servers = 8, .long_deadline = 30, .patient = 0.1};
  for (unsigned seed = 0; seed < 4; ++seed) {
    Model model{shape, {{3, 0.5}, {.length = 5, .load = 0.8, .is_stalled = true}, {5, 4}}, seed};
    EXPECT_GT(model.run({2, 4}).goodput, 0.85) << seed;
  }
}

TEST(Gates, LongPollsDoNotDelayTheVerdictOnAStall) {
  const Shape shape{.limit = nothing, .servers = 5, .held = 0.3};
  for (unsigned seed = 0; seed < 20; ++seed) {
    Model model{shape, {{.length = 0.5, .load = 0.3, .is_stalled = true}, {4, 1}}, seed};
    EXPECT_EQ(model.run({2, 1}).refused, 0) << seed;
  }
}

TEST(Gates, RefusalsEndSoonAfterAStallThoughRequestsUseMuchOfTheirDeadline) {
  for (Shape shape : unlimited_shapes()) {
    if (!shape.tells_deadline || shape.time < 0.2) continue;
    for (unsigned seed = 0; seed < 4; ++seed) {
      shape.aborts = seed % 2 == 0;
      const Phase stall{.length = 2 * shape.deadline, .load = 1, .is_stalled = true};
      Model model{shape, {{10 * shape.time, 1}, stall}, seed};
      model.run({std::max(2.0, 5 * shape.time), 1});
      EXPECT_EQ(model.run({10 * shape.time, 1}).refused, 0) << shape << ' ' << seed;
    }
  }
}

TEST(Gates, TheLimitGoesOnFallingWhileALongBacklogDrains) {
  const Shape shape{.servers = 8, .deadline = 0.25, .tells_deadline = false};
  Model model{shape, {{.length = 1.5, .load = 1, .is_stalled = true}, {2, 1.9, 9}}, 26};
  while (model.backlog() > 1) model.run({0.1, 2});
  EXPECT_GT(model.run({2, 2}).goodput, 0.85);
}

// One request each millisecond, with no deadline.
struct Steady {
  // They end at once, unless they are kept.
  int admitted_in(int milliseconds, bool are_kept = false) {
    int admitted = 0;
    for (int i = 0; i < milliseconds; ++i) {
      Pass pass;
      now += 1ms;
      if (gate.enter({now}, pass) != Verdict::admitted) continue;
      ++admitted;
      if (!are_kept) gate.leave(pass, now + 100us);
    }
    return admitted;
  }

  Instant now{24h};
  Gate gate;
};

TEST(Gates, TicketsThatAreKeptAreNoOverload) {
  Steady service;
  service.admitted_in(1000);
  EXPECT_EQ(service.admitted_in(50, true), 50);
  EXPECT_EQ(service.admitted_in(3000), 3000);
}

TEST(Gates, ABackEndThatStopsIsSentOnlyATrickle) {
  Steady service;
  service.admitted_in(1000);
  service.admitted_in(2500, true);
  EXPECT_LE(service.admitted_in(5000, true), 20);
  service.admitted_in(2000);
  EXPECT_EQ(service.admitted_in(1000), 1000) << "though the old requests never ended";
}

// A round's wait then ends exactly at its requests' budget.
TEST(Gates, AStallIsSeenThoughRequestsAreEvenlySpaced) {
  Instant now{24h};
  Gate gate;
  int admitted_in_stall = 0;
  for (int i = 0; i < 23'000; ++i) {
    Pass pass;
    now += 1ms;
    if (gate.enter({now, 0ms, now + 100ms}, pass) != Verdict::admitted) continue;
    if (i < 3000) {
      gate.leave(pass, now + 100us);
    } else {
      ++admitted_in_stall;
    }
  }
  EXPECT_LT(admitted_in_stall, 1000);
}

TEST(Gates, AJumpOfTheClockClearsEverything) {
  for (const auto jump : {1h, -1h}) {
    Steady service;
    service.admitted_in(1000);
    ASSERT_LT(service.admitted_in(3000, true), 3000);
    service.now += jump;
    EXPECT_EQ(service.admitted_in(100), 100);
  }
}

}  // namespace
}  // namespace hearth::test::overload
