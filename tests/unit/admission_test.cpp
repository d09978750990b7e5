// The admission policy, in front of simulated servers of many shapes.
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

class Overload : public testing::TestWithParam<Shape> {
 protected:
  // The most goodput that any steady load gives.
  static double peak() {
    double most = 0;
    for (const double load : {0.8, 0.95})
      most = std::max(most, Model{GetParam(), {{4, load}}, 1}.between(0, 4).good / 4);
    return most;
  }
};

INSTANTIATE_TEST_SUITE_P(, Overload,
                         testing::Values(Shape{workers, 1, 500e-6},
                                         Shape{workers, 2, 1e-3, exponential},
                                         Shape{workers, 4, 2e-3, mostly_quick, 0.1, false},
                                         Shape{back_end, 1, 1e-3, exponential},
                                         Shape{back_end, 4, 2e-3, fixed, 0.05},
                                         Shape{back_end, 4, 2e-3, mostly_quick, 0.05},
                                         Shape{back_end, 4, 20e-3, fixed, 0.2},
                                         Shape{back_end, 8, 10e-3, exponential, 0.1, false},
                                         Shape{back_end, 16, 50e-3, fixed, 0.25, false},
                                         Shape{back_end, 64, 50e-3, exponential, 0.2},
                                         Shape{back_end, 200, 0.1, fixed, 0.5, false}),
                         testing::PrintToStringParamName());

TEST_P(Overload, RandomArrivalsBelowCapacityAreHardlyEverRefused) {
  const Tally all = Model{GetParam(), {{8, 0.7}, {2, 0.05}, {4, 0.7}}, 2}.between(0, 14);
  EXPECT_LT(all.refused, all.offered / 1000);
}

TEST_P(Overload, GoodputHoldsAndLatencyRecoversWithinASecond) {
  const double best = peak();
  for (const double load : {2.0, 4.0}) {
    const Model model{GetParam(), {{2, 0.5}, {4, load}, {2, 0.5}}, 3};
    EXPECT_GT(model.between(2, 6).good / 4, 0.9 * best) << load;
    const Tally after = model.between(7, 8);
    EXPECT_EQ(after.refused, 0) << load;
    EXPECT_GT(after.good, 0.95 * after.offered) << load;
  }
}

TEST_P(Overload, AServiceThatStartsOverloadedSettles) {
  const Model model{GetParam(), {{5, 4}}, 4};
  EXPECT_GT(model.between(2, 5).good / 3, 0.9 * peak());
}

TEST_P(Overload, TheLimitFollowsAChangeOfCapacity) {
  const double best = peak();
  const Model faster{GetParam(), {{1, 0.5}, {2, 2}, {4, 4, 0.5}}, 5};
  EXPECT_GT(faster.between(4, 7).good / 3, 0.9 * 2 * best);
  const Model slower{GetParam(), {{1, 0.5}, {2, 2}, {4, 2, 1.5}}, 5};
  EXPECT_GT(slower.between(4, 7).good / 3, 0.85 * best / 1.5);
}

TEST_P(Overload, LowerPrioritiesAreRefusedFirst) {
  const Model model{GetParam(), {{1, 0.5}, {5, 2, 1, {12, 2, 1}}}, 6};
  const auto refused = [&](Priority priority) {
    const Tally tally = model.between(2, 6, priority);
    return tally.refused / tally.offered;
  };
  EXPECT_GT(refused(Priority::background), 0.6);
  EXPECT_LT(refused(Priority::normal), 0.2);
  EXPECT_LT(refused(Priority::high), 0.05);
}

TEST(Gates, ABurstThatDrainsIsNotRefused) {
  for (const Shape::Limit limit : {workers, back_end}) {
    const Shape shape{limit, 4, 2e-3, fixed, 1};
    const Tally all = Model{shape, {{1, 0.3}, {0.01, 30}, {2, 0.3}}, 7}.between(0, 4);
    EXPECT_GT(all.slowest, 0.25);
    EXPECT_EQ(all.refused, 0);
  }
}

TEST(SlowerRequests, AreNoOverloadWhileThereIsRoomForThem) {
  const Shape shape{back_end, 1000, 1e-3, fixed, 1};
  const Model model{shape, {{1, 0.001}, {2, 0.001, 10}, {4, 0.001, 100}}, 8};
  EXPECT_EQ(model.between(0, 3).refused, 0);
  EXPECT_EQ(model.between(5, 7).refused, 0)
      << "a leap is taken for a queue only until it is probed";
}

// One request each millisecond, which ends at once.
struct Steady {
  int refusals_in(int milliseconds, detail::Duration queued = {}) {
    int refused = 0;
    for (int i = 0; i < milliseconds; ++i) {
      Pass pass;
      now += 1ms;
      if (gate.enter({now, queued}, pass) == Verdict::admitted) {
        gate.leave(pass, now + 100us);
      } else {
        ++refused;
      }
    }
    return refused;
  }

  Instant now;
  Gate gate{now};
};

TEST(Gates, AQueueThatStandsOnOneWorkerIsSeenAmongOthersThatAreShort) {
  Steady service;
  int refused = 0;
  for (int i = 0; i < 100; ++i) {
    EXPECT_EQ(service.refusals_in(2), 0);
    refused += service.refusals_in(1, 100ms);
  }
  EXPECT_GT(refused, 50);
}

TEST(Gates, TicketsThatAreKeptDoNotFillTheLimit) {
  Steady service;
  service.refusals_in(1000);
  std::array<Pass, 100> kept;
  for (Pass& pass : kept) ASSERT_EQ(service.gate.enter({service.now}, pass), Verdict::admitted);
  EXPECT_EQ(service.refusals_in(3000), 0);
  EXPECT_GT(service.refusals_in(300, 50ms), 0);
  EXPECT_EQ(service.refusals_in(1000), 0);
  for (const Pass& pass : kept) service.gate.leave(pass, service.now);
  EXPECT_EQ(service.refusals_in(1000), 0);
}

TEST(Gates, TicketsThatWereKeptDoNotLengthenTheAllowedWait) {
  Steady service;
  std::array<Pass, 8> kept;
  for (Pass& pass : kept) service.gate.enter({service.now}, pass);
  service.refusals_in(30'000);
  for (const Pass& pass : kept) service.gate.leave(pass, service.now);
  EXPECT_GT(service.refusals_in(200, 30ms), 50);
}

TEST(Gates, ABackEndThatStopsIsSentOnlyATrickle) {
  Steady service;
  service.refusals_in(1000);
  int admitted = 0;
  for (int i = 0; i < 10'000; ++i) {
    Pass pass;
    admitted += service.gate.enter({service.now += 1ms}, pass) == Verdict::admitted ? 1 : 0;
  }
  EXPECT_LT(admitted, 300);
  service.refusals_in(2000);
  EXPECT_EQ(service.refusals_in(1000), 0) << "though the old requests never ended";
}

TEST(Gates, OnlyADeadlineThatIsNearerThanTheWaitIsRefused) {
  Steady service;
  service.refusals_in(1000);
  std::array<Pass, 200> queue;
  for (Pass& pass : queue) service.gate.enter({service.now}, pass);
  for (std::size_t i = 0; i < 50; ++i) service.gate.leave(queue.at(i), service.now += 1ms);
  Pass pass;
  EXPECT_EQ(service.gate.enter({service.now, {}, service.now + 50ms}, pass), Verdict::too_late);
  EXPECT_EQ(service.gate.enter({service.now, {}, service.now + 1s}, pass), Verdict::admitted);
}

}  // namespace
}  // namespace hearth::test::overload
