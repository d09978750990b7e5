// Fitting the workers to the load and to the machine, with no threads.
#include <gmock/gmock.h>

#include "support/host.hpp"
#include "topology/plan.hpp"

namespace hearth::test {
namespace {

using testing::ElementsAre;

TEST(Spinning, IsForTrafficOnlyWhereItAddsLittleToTheCpuTime) {
  const auto after = [](Duration busy, bool for_traffic) {
    SpinRecord spin;
    for (int i = 0; i < 40; ++i) spin.end({15us, busy, for_traffic});
    return spin;
  };
  EXPECT_EQ(after(10us, true).begin({}, {}, false), 0ns);
  EXPECT_EQ(after(100us, true).begin({}, {}, false), tuning::slowest_wake);
  EXPECT_EQ(after(10us, false).begin({}, {}, false), tuning::slowest_wake) << "for others' fibers";
  EXPECT_EQ(after(10us, true).begin({}, 15us, false), tuning::slowest_wake) << "for its own fiber";
  EXPECT_EQ(after(100us, true).begin({}, 15us, true), 0ns) << "on a CPU that another wants";
}

TEST(Contention, IsSeenInLostCpuTimeAndNotInSleep) {
  Contention contention;
  contention.sample(start, 0ms);
  contention.add_parked(8ms);
  EXPECT_FALSE(contention.sample(start + 10ms, 2ms));
  EXPECT_FALSE(contention.sample(start + 12ms, 3ms)) << "the first loss";
  EXPECT_TRUE(contention.sample(start + 14ms, 4ms));
  EXPECT_EQ(contention.shared_until(), start + 14ms + tuning::contention_memory);
}

TEST(Contention, IsNotSeenInLossesFarApartButIsInLongTimeSlices) {
  Contention contention;
  contention.sample(start, 0ms);
  EXPECT_FALSE(contention.sample(start + 2ms, 1ms));
  EXPECT_FALSE(contention.sample(start + 100ms, 99ms));
  EXPECT_FALSE(contention.sample(start + 102ms, 100ms));
  EXPECT_TRUE(contention.sample(start + 200ms, 102ms));
}

// Whether a worker is ever crowded out while it takes turns with so many threads that compute.
bool is_crowded_out_by(int rivals) {
  constexpr Duration slice = 3ms;
  Contention contention;
  for (int turn = 0; turn < 1000; ++turn) {
    const Instant now = start + turn * (rivals + 1) * slice;
    contention.sample(now, turn * slice);
    if (contention.is_crowded_out(now)) return true;
  }
  return false;
}

TEST(Contention, CrowdsAWorkerOutBesideTwoBusyThreadsButNotBesideOne) {
  EXPECT_FALSE(is_crowded_out_by(1));
  EXPECT_TRUE(is_crowded_out_by(2));
  EXPECT_TRUE(is_crowded_out_by(100));
}

TEST(Contention, DoesNotTakeOneLongPauseForACrowd) {
  Contention contention;
  contention.sample(start, 0ms);
  contention.sample(start + 2ms, 1ms);
  EXPECT_TRUE(contention.sample(start + 1s, 3ms));
  EXPECT_FALSE(contention.is_crowded_out(start + 1s));
}

// How long worker 0 of one stays awake with nothing to do.
Duration spin_after_losing(Duration lost) {
  PlainMachine machine{"core:1 pu:1"};
  for (int period = 0; period < 2; ++period) {
    machine[0].begin_idling();
    machine[0].end_idling();
    machine.host.time += tuning::contention_period;
    machine.host.lost += lost;
  }
  const Instant began = machine.host.time;
  machine[0].remote.poller->on_wait = [&](Duration /*limit*/) { machine.shared.stop(); };
  core::Idler{machine[0]}.wait_for_work();
  return machine.host.time - began;
}

TEST(Idler, DoesNotSpinOnACpuThatAnotherProcessWants) {
  EXPECT_GE(spin_after_losing(0ms), tuning::slowest_wake);
  EXPECT_EQ(spin_after_losing(1ms), 0ns);
}

constexpr QueueAtSend nobody_waiting{.waiting = 0, .mean_run = 2us};
constexpr QueueAtSend a_few_long_runs{.waiting = 6, .mean_run = 200us};
constexpr QueueAtSend many_long_runs{.waiting = 50, .mean_run = 100us};

TEST(Sending, GoesAloneIfFewOtherFibersAreAboutToRun) {
  SendRecord record;
  record.note_input();
  EXPECT_FALSE(record.goes_with_others(nobody_waiting));
  EXPECT_FALSE(record.goes_with_others({.waiting = 5, .mean_run = 2us}));
  EXPECT_TRUE(record.goes_with_others({.waiting = 5, .mean_run = 2us, .has_batch = true}));
  EXPECT_TRUE(record.goes_with_others(a_few_long_runs));
}

TEST(Sending, GoesAloneForAWhileAfterABatchThatDidNotPay) {
  SendRecord record;
  record.note_batch(8, 60us);
  EXPECT_TRUE(record.goes_with_others(many_long_runs));
  record.note_batch(2, 1ms);
  unsigned alone = 0;
  while (!record.goes_with_others(many_long_runs)) ++alone;
  EXPECT_EQ(alone, tuning::long_memory);
}

TEST(Sending, OnlyTheFirstWriteOfAnAnswerIsSureToPayForItsWait) {
  SendRecord record;
  record.note_batch(2, 1ms);
  record.note_input();
  EXPECT_TRUE(record.goes_with_others(many_long_runs));
  EXPECT_TRUE(record.end_output());
  EXPECT_FALSE(record.goes_with_others(many_long_runs));
  EXPECT_FALSE(record.end_output());
  record.note_input();
  EXPECT_FALSE(record.goes_with_others(a_few_long_runs)) << "too few runs fit in its window";
}

TEST(Sending, GathersForLongerBehindALongerQueueUpToALimit) {
  EXPECT_EQ(nobody_waiting.window(), tuning::poll_period);
  EXPECT_EQ((QueueAtSend{.waiting = 10, .mean_run = 20us}.window()), 100us);
  EXPECT_EQ(many_long_runs.window(), tuning::longest_send_window);
}

std::vector<Duty> duties_of_four(const std::vector<unsigned>& cpus, std::optional<double> quota,
                                 unsigned made_for = 4) {
  Plan plan{.threads = {{.cpu = 0}, {.cpu = 1}, {.cpu = 2}, {.cpu = 3}}, .pinned = made_for == 4};
  plan.allowed = made_for;
  return revise_plan(
      plan, static_cast<unsigned>(cpus.size()),
      [&](unsigned cpu) { return std::ranges::count(cpus, cpu) != 0; }, quota);
}

TEST(RevisedPlan, FollowsTheMaskAndTheQuota) {
  using enum Duty;
  EXPECT_THAT(duties_of_four({1, 3}, {}), ElementsAre(surplus, pinned, surplus, pinned));
  EXPECT_THAT(duties_of_four({3, 9}, {}), ElementsAre(unpinned, surplus, surplus, pinned));
  EXPECT_THAT(duties_of_four({0, 1, 2, 3}, 1.5), ElementsAre(unpinned, unpinned, surplus, surplus));
  EXPECT_THAT(duties_of_four({0, 1, 2, 3}, 0.01), ElementsAre(unpinned, surplus, surplus, surplus));
  EXPECT_THAT(duties_of_four({0, 1, 2, 3, 4}, {}), testing::Each(pinned));
  EXPECT_THAT(duties_of_four({5, 6}, {}, 2), testing::Each(unpinned)) << "they were asked for";
}

TEST(SurplusWorker, PassesOnAllButItsPinnedFibersAndStandsInForAStuckWorker) {
  PlainMachine machine{"core:2 pu:1"};
  machine.shared.set_surplus([](WorkerId id) { return id == w(1); });
  machine.review_spares();
  machine[1].adopt_settings();
  PlainHost::Fiber& loose = machine.new_fiber();
  PlainHost::Fiber& pinned = machine.new_fiber();
  pinned.pinned = true;
  for (auto* fiber : {&loose, &pinned}) machine.shared.send(w(1), *fiber, {});
  EXPECT_EQ(machine[1].pick_when_idle(), &pinned);
  EXPECT_EQ(machine[0].pick_when_idle(), &loose);

  machine[1].remote.idle_since.set(machine.host.time);
  machine.threads = PlainMachine::Threads::preempted;
  machine.host.time += tuning::stuck_after;
  machine.review_spares();
  EXPECT_TRUE(machine[1].remote.inactive.load()) << "it has only been preempted";
  machine.threads = PlainMachine::Threads::asleep;
  machine.host.time += tuning::stuck_after;
  machine.review_spares();
  EXPECT_FALSE(machine[1].remote.inactive.load());
  machine[0].remote.attended_at.set(machine.host.time);
  machine.review_spares();
  EXPECT_TRUE(machine[1].remote.inactive.load());
  machine.shared.set_surplus([](WorkerId /*id*/) { return false; });
  machine.review_spares();
  EXPECT_FALSE(machine[1].remote.inactive.load());
}

}  // namespace
}  // namespace hearth::test
