// The parts of runtime/core, without threads.
#include <gmock/gmock.h>

#include <vector>

#include "support/host.hpp"

namespace hearth::test {
namespace {

using PlainFiber = PlainHost::Fiber;

constexpr const char* one_core = "core:1 pu:1";
constexpr const char* two_cores = "l3:1 core:2 pu:1";

class RunList : public testing::Test {
 protected:
  PlainFiber* queue(bool serves_event = false) {
    PlainFiber& fiber = machine.new_fiber();
    fiber.serves_event = serves_event;
    list.push(fiber, {});
    return &fiber;
  }

  PlainFiber* hand_off() {
    PlainFiber& fiber = machine.new_fiber();
    list.push_next(fiber, Duration::zero());
    return &fiber;
  }

  void pass(Duration span) {
    machine.host.time += span;
    machine[0].clock.read();
    list.review();
  }

  PlainMachine machine{one_core};
  core::RunList<PlainHost>& list = machine[0].list;
};

TEST_F(RunList, GivesAHandoffFirstAndTheRestInOrder) {
  const std::array queued{queue(), queue(true), queue()};
  const PlainFiber* next = hand_off();
  EXPECT_EQ(list.pop(), next);
  for (const PlainFiber* fiber : queued) EXPECT_EQ(list.pop(), fiber);
  EXPECT_EQ(list.pop(), nullptr);
}

TEST_F(RunList, SendsAHandoffToTheBackOnceTheChainIsOverBudget) {
  list.restart();
  const PlainFiber* queued = queue();
  PlainFiber* next = hand_off();
  next->goes_first = true;
  pass(tuning::time_slice / 2 + 1ns);
  EXPECT_EQ(list.pop(), queued);
  EXPECT_EQ(list.pop(), next);
}

TEST_F(RunList, GivesWarmFibersFirstAndInTheirOwnOrder) {
  const auto queue_warm = [&] {
    PlainFiber& fiber = machine.new_fiber();
    fiber.goes_first = true;
    list.push(fiber, {});
    return &fiber;
  };
  const std::array fibers{queue(), queue_warm(), queue(), queue_warm()};
  for (const unsigned turn : {1U, 3U, 0U, 2U}) EXPECT_EQ(list.pop(), fibers[turn]);
  EXPECT_EQ(machine[0].remote.counters[detail::Count::went_first], 2U);
}

TEST_F(RunList, InABacklogLetsEventsGoFirstInEveryOtherTurn) {
  const std::array bulk{queue(), queue(), queue(), queue()};
  const std::array events{queue(true), queue(true), queue(true)};
  pass(tuning::tick);
  EXPECT_EQ(list.pop(), bulk[0]) << "it is not a backlog yet";
  pass(tuning::time_slice);
  EXPECT_EQ(list.pop(), events[0]);
  EXPECT_EQ(list.pop(), events[1]);
  pass(tuning::time_slice);
  EXPECT_EQ(list.pop(), bulk[1]);
  pass(tuning::time_slice);
  EXPECT_EQ(list.pop(), events[2]);
  EXPECT_EQ(list.pop(), bulk[2]);
  EXPECT_EQ(list.pop(), bulk[3]);
  EXPECT_EQ(list.pop(), nullptr);
}

// Returns how often the clock was read.
int yield_briefly(PlainMachine& machine, int times) {
  const int before = machine.host.reads;
  for (int i = 0; i < times; ++i) {
    machine.host.time += 40ns;
    machine[0].begin_run(*machine[0].yield());
  }
  return machine.host.reads - before;
}

TEST(RunClock, SkipsReadsOnlyWhileTheMonitorIsTicking) {
  PlainMachine machine{one_core};
  machine.run_new_fiber(0);
  EXPECT_GE(yield_briefly(machine, 100), 100) << "too few to be worth a thread's wake";
  EXPECT_FALSE(machine.tick_monitor());
  EXPECT_EQ(machine.shared.monitor.rings, 0);

  yield_briefly(machine, tuning::balance_period / tuning::untimed_span);
  EXPECT_LT(yield_briefly(machine, 1000), 50);
  EXPECT_EQ(machine.shared.monitor.rings, 1);
  EXPECT_TRUE(machine.tick_monitor());
  EXPECT_EQ(yield_briefly(machine, 1), 1) << "the tick has cut the count short";

  for (int period = 0; period < 2; ++period) {
    machine.host.time += tuning::balance_period;
    machine.tick_monitor();
    yield_briefly(machine, 1);
  }
  EXPECT_FALSE(machine.tick_monitor());
}

TEST(Meter, GivesAFiberItsRunsAndItsMoves) {
  PlainMachine machine{two_cores};
  PlainFiber& fiber = machine.run_new_fiber(0);
  machine.host.time += 30us;
  ASSERT_EQ(machine[0].block(), nullptr);
  EXPECT_EQ(fiber.record.run(), 30us);
  core::end_sleep(fiber, machine.host.time + 80us, 80us);
  machine[1].begin_run(fiber);
  EXPECT_EQ(fiber.stats().short_sleep, 10us);
  EXPECT_EQ(fiber.stats().moves, 1U);
  EXPECT_EQ(machine[1].remote.counters[Count::moved_in_llc], 1U);
}

TEST(Placer, ClaimsAnIdleWorkerAndWakesItIfItIsParked) {
  PlainMachine machine{two_cores};
  machine.run_new_fiber(0);
  machine.shared.idle_set.add(machine[1].seat);
  machine[1].remote.gate.close();
  int interrupts = 0;
  machine[1].remote.poller->on_interrupt = [&] { ++interrupts; };
  PlainFiber& woken = machine.new_fiber();
  woken.record.last = w(1);
  machine[0].placer().place(woken, machine.host.time);
  EXPECT_EQ(machine.shared.idle_set.idle({}), 0U);
  EXPECT_EQ(interrupts, 1);
  EXPECT_EQ(machine[1].pick_when_idle(), &woken);
}

TEST(Thief, TakesAFiberWhenItsPatienceEndsAndSaysWhenThatWillBe) {
  PlainMachine machine{two_cores};
  machine.run_new_fiber(0);
  PlainFiber& queued = machine.new_fiber();
  machine[0].list.push(queued, 40us);
  core::Thief early = machine[1].thief();
  EXPECT_FALSE(early.look_at(w(0)));
  EXPECT_EQ(early.next_stealable(), start + 40us);
  machine.host.time += 40us;
  machine[1].clock.read();
  EXPECT_TRUE(machine[1].thief().look_at(w(0)));
  EXPECT_EQ(machine[1].pick_when_idle(), &queued);
}

TEST(Thief, TakesEvenAPatientFiberFromAWorkerThatIsStuck) {
  PlainMachine machine{two_cores};
  machine.run_new_fiber(0);
  PlainFiber& queued = machine.new_fiber();
  machine[0].list.push(queued, 2 * tuning::stuck_after);
  EXPECT_FALSE(machine[1].thief().look_at(w(0)));
  machine.host.time += tuning::stuck_after;
  machine[1].clock.read();
  EXPECT_TRUE(machine[1].thief().look_at(w(0)));
  EXPECT_EQ(machine[1].pick_when_idle(), &queued);
}

TEST(Thief, SendsBackAPinnedFiberThatSharesAnInboxWithAStealableOne) {
  PlainMachine machine{two_cores};
  machine.run_new_fiber(0);
  PlainFiber& pinned = machine.new_fiber();
  pinned.pinned = true;
  PlainFiber& stealable = machine.new_fiber();
  for (PlainFiber* fiber : {&pinned, &stealable}) machine.shared.send(w(0), *fiber, {});
  EXPECT_TRUE(machine[1].thief().look_at(w(0)));
  EXPECT_EQ(machine[1].list.pop(), &stealable);
  EXPECT_EQ(machine[1].list.pop(), nullptr);
  EXPECT_FALSE(machine[0].remote.inbox.empty());
}

TEST(Thief, ThatIsReservedCallsAnUnreservedWorkerInItsPlace) {
  PlainMachine machine{"l3:1 core:3 pu:1"};
  machine.run_new_fiber(0);
  machine.run_new_fiber(1).record = trained({.sleep = 400us});
  ASSERT_EQ(machine[1].block(), nullptr);
  for (const unsigned idle : {1U, 2U}) {
    machine[idle].begin_idling();
    machine.shared.idle_set.add(machine[idle].seat);
  }
  machine[0].list.push(machine.new_fiber(), {});
  EXPECT_FALSE(machine[1].thief().look_at(w(0)));
  EXPECT_EQ(machine[2].remote.victim.load(), w(0));
}

TEST(Search, WithdrawsTheReservationOfAParkedWorkerOnceItsWindowIsOver) {
  PlainMachine machine{"l3:1 core:3 pu:1"};
  machine.run_new_fiber(1).record = trained({.sleep = 100us});
  ASSERT_EQ(machine[1].block(), nullptr);
  machine[1].begin_idling();
  machine[1].begin_park();
  for (const unsigned idle : {1U, 2U}) machine.shared.idle_set.add(machine[idle].seat);
  const auto found_after = [&](Duration span) {
    machine.host.time += span;
    machine[0].clock.read();
    return nearest_idle({}, machine[0].busy_view(), w(0));
  };
  EXPECT_EQ(found_after(50us), w(2));
  EXPECT_EQ(found_after(50us), w(1));
  EXPECT_EQ(machine.shared.idle_set.reserved({}), 0U);
}

TEST(Reserver, CountsTheOutcomeOfAWorkerThatHasParkedForGood) {
  PlainMachine machine{one_core};
  machine.run_new_fiber(0).record = trained({.sleep = 400us});
  ASSERT_EQ(machine[0].block(), nullptr);
  bool is_woken = false;
  machine[0].remote.poller->on_interrupt = [&] { is_woken = true; };
  machine[0].remote.poller->on_wait = [&](Duration /*limit*/) {
    machine.host.time += tuning::trim_period;
    machine.shared.wake_reserved();
    if (!std::exchange(is_woken, false)) machine.shared.stop();
  };
  machine[0].vacate();
  core::Idler{machine[0]}.wait_for_work();
  EXPECT_EQ(machine[0].remote.counters[Count::reservations_expired], 1U);
  EXPECT_EQ(machine[0].remote.counters[Count::parks], 2U);
}

TEST(Search, FindsAStaleReservationBehindOneThatHolds) {
  PlainMachine machine{"l3:1 core:3 pu:1"};
  for (const auto& [worker, sleep] : {std::pair{1U, 400us}, std::pair{2U, 100us}}) {
    machine.run_new_fiber(worker).record = trained({.sleep = sleep});
    ASSERT_EQ(machine[worker].block(), nullptr);
    machine[worker].begin_idling();
    machine[worker].begin_park();
    machine.shared.idle_set.add(machine[worker].seat);
  }
  machine.host.time += 200us;
  machine[0].clock.read();
  EXPECT_EQ(nearest_idle({}, machine[0].busy_view(), w(0)), w(2));
}

TEST(Balancer, RelievesAStuckWorkerWhenNoneIsIdle) {
  PlainMachine machine{two_cores};
  machine.run_new_fiber(0);
  PlainFiber& busy = machine.run_new_fiber(1);
  PlainFiber& stranded = machine.new_fiber();
  machine[0].list.push(stranded, {});
  ASSERT_EQ(machine[1].yield(), &busy) << "the other is not stuck yet";
  machine[1].begin_run(busy);
  machine.host.time += tuning::balance_period;
  EXPECT_EQ(machine[1].yield(), &stranded);
}

// Worker 0 is busy with a fiber queued. Returns whether `idler` went to sleep beside it.
bool parks_beside_work(PlainMachine& machine, unsigned idler) {
  machine.run_new_fiber(0);
  machine[0].list.push(machine.new_fiber(), {});
  bool parked = false;
  machine[idler].remote.poller->on_wait = [&](Duration /*limit*/) {
    parked = true;
    EXPECT_LE(machine.host.alarm_at - machine.host.time, tuning::watch_period)
        << "it must watch the busy worker";
    machine.host.time = machine.host.alarm_at;
  };
  // The first sweep is due at once, so another worker makes it.
  machine.shared.watch.sweep_if_due(w(0), machine.host.time, true, machine[0].alarm(),
                                    [](ShardId /*shard*/) {});
  EXPECT_EQ(core::Idler{machine[idler]}.wait_for_work(), &machine.fibers.back());
  return parked;
}

TEST(Idler, SearchesOnlyIfFewOthersAreAndOtherwiseParksAsAWatcher) {
  for (const int searching : {tuning::searchers_per_shard - 1, tuning::searchers_per_shard}) {
    PlainMachine machine{"l3:1 core:8 pu:1"};
    for (int i = 1; i <= searching; ++i) {
      ASSERT_TRUE(machine.shared.idle_set.begin_search(machine[static_cast<unsigned>(i)].seat, 8));
    }
    EXPECT_EQ(parks_beside_work(machine, 7), searching == tuning::searchers_per_shard);
  }
}

TEST(Idler, GivesUpItsPlaceAsASearcherWhileItIsParked) {
  PlainMachine machine{two_cores};
  bool has_room = false;
  machine[1].remote.poller->on_wait = [&](Duration /*limit*/) {
    has_room = machine.shared.idle_set.begin_search(machine[0].seat, 1);
    machine.shared.stop();
  };
  core::Idler{machine[1]}.wait_for_work();
  EXPECT_TRUE(has_room);
}

TEST(Idler, SleepsThroughNeitherAFiberNorACallThatComesJustBeforeItParks) {
  for (const bool is_call : {false, true}) {
    PlainMachine machine{two_cores};
    machine.run_new_fiber(0);
    PlainFiber& fiber = machine.new_fiber();
    machine[1].remote.poller->on_park = [&] {
      if (!is_call) return machine.shared.send(w(1), fiber, {});
      machine[0].list.push(fiber, {});
      machine.shared.call_thief(w(1), w(0));
    };
    machine[1].remote.poller->on_wait = [&](Duration /*limit*/) { ADD_FAILURE() << is_call; };
    EXPECT_EQ(core::Idler{machine[1]}.wait_for_work(), &fiber) << is_call;
  }
}

struct Watched {
  explicit Watched(const char* machine) : topology{Machine::load(machine).threads()} {}

  bool go_busy(unsigned worker) {
    watch.end_park(w(worker));
    return watch.hand_over(w(worker), host.time, true, alarm,
                           [&](WorkerId id) { woken.push_back(id); });
  }

  Instant park(unsigned worker) {
    watch.begin_park(w(worker));
    return watch.volunteer(w(worker), host.time, far_needed);
  }

  std::vector<ShardId> look(unsigned worker) {
    std::vector<ShardId> swept;
    const auto sweep = [&](ShardId shard) { swept.push_back(shard); };
    watch.end_park(w(worker));
    watch.sweep_if_due(w(worker), host.time, true, alarm, sweep);
    watch.sweep_far_if_due(w(worker), host.time, sweep);
    return swept;
  }

  Topology topology;
  Watch<> watch{topology};
  PlainHost host;
  AlarmSetter<PlainHost> alarm{host};
  Instant far_needed;
  std::vector<WorkerId> woken;
};

TEST(Watch, AWorkerThatComesAndGoesAlonePutsTheAlarmOffAndWakesNobody) {
  Watched machine{"l3:1 core:4 pu:1"};
  for (int request = 0; request < 100; ++request) {
    machine.go_busy(0);
    ASSERT_GE(machine.host.alarm_at - machine.host.time, tuning::watch_period / 2);
    ASSERT_LE(machine.host.alarm_at - machine.host.time, tuning::watch_period);
    ASSERT_EQ(machine.park(0), never);
    machine.host.time += 30us;
  }
  EXPECT_THAT(machine.woken, testing::IsEmpty());
}

TEST(Watch, OnlyASweepPutsTheAlarmOffWhileAnotherWorkerIsAwake) {
  Watched machine{"l3:1 core:4 pu:1"};
  machine.go_busy(0);
  const Instant first = machine.host.alarm_at;
  machine.host.time = first - 1us;
  machine.go_busy(1);
  EXPECT_EQ(machine.host.alarm_at, first);
  machine.host.time = first;
  EXPECT_EQ(machine.park(1), first) << "it may not sleep with the alarm spent";
  EXPECT_THAT(machine.look(1), testing::ElementsAre(ShardId{0}));
  EXPECT_EQ(machine.host.alarm_at, first + tuning::watch_period);
  EXPECT_EQ(machine.park(1), never);
}

TEST(Watch, AShardWithNobodyParkedGetsAWatcherFromAfar) {
  Watched machine{"l3:3 core:2 pu:1"};
  EXPECT_TRUE(machine.go_busy(0));
  EXPECT_EQ(machine.park(5), never) << "no shard needs it";
  EXPECT_TRUE(machine.go_busy(1));
  EXPECT_THAT(machine.woken, testing::ElementsAre(testing::Ge(w(2))));
  EXPECT_NE(machine.park(5), never);
  EXPECT_THAT(machine.look(5), testing::ElementsAre(ShardId{0}));
  for (const unsigned worker : {2U, 3U, 4U}) EXPECT_TRUE(machine.go_busy(worker));
  EXPECT_FALSE(machine.go_busy(5)) << "nobody is left to watch";
}

TEST(Watch, EndsWhenOnlyTheWatcherIsAwake) {
  Watched machine{"l3:2 core:1 pu:1"};
  machine.go_busy(0);
  ASSERT_NE(machine.park(0), never);
  machine.look(0);
  machine.host.time += tuning::tick;
  EXPECT_EQ(machine.park(0), never);
}

TEST(Spares, OneIsCalledForEachStuckWorkerAndDismissedWhenThatIsBack) {
  PlainMachine machine{two_cores, 3};
  const auto on_duty = [&] {
    for (int i = 0; i < 4; ++i) {
      machine.review_spares();
      for (unsigned spare = 2; spare < machine.workers.size(); ++spare) {  // each finds work
        machine[spare].remote.idle_since.set(never);
        machine[spare].remote.attended_at.set(machine.host.time);
      }
    }
    return std::ranges::count_if(machine.workers, [](const PlainMachine::Worker& worker) {
      return index(worker.id) >= 2 && !worker.remote.inactive.load();
    });
  };
  EXPECT_EQ(on_duty(), 0);
  machine.host.time += tuning::stuck_after;
  machine[1].remote.idle_since.set(machine.host.time);
  EXPECT_EQ(on_duty(), 0) << "an idle worker will take over";
  machine[1].remote.idle_since.set(never);
  EXPECT_EQ(on_duty(), 2);
  EXPECT_NE(machine[2].remote.number.get(), machine[3].remote.number.get());
  machine[0].remote.attended_at.set(machine.host.time);
  EXPECT_EQ(on_duty(), 1);
  machine[1].remote.attended_at.set(machine.host.time);
  EXPECT_EQ(on_duty(), 0);
}

TEST(Spares, ReplaceEveryThreadThatSleepsAtOnceButOnlyAFewThatCompute) {
  for (const bool compute : {false, true}) {
    constexpr unsigned most = 40;
    PlainMachine machine{one_core, most};
    if (compute) machine.threads = PlainMachine::Threads::computing;
    const auto pass = [&](Duration length) {
      for (const Instant end = machine.host.time + length; machine.host.time < end;) {
        machine.host.time += tuning::spare_after;
        machine.review_spares();
        machine.workers.back().remote.idle_since.set(never);  // it finds a fiber that holds it
      }
      return machine.shared.spares_called.get();
    };
    const std::uint64_t soon = pass(tuning::long_holdup / 2);
    if (compute) {
      EXPECT_LE(soon, tuning::computing_spares + 1);
    } else {
      EXPECT_EQ(soon, most);
    }
    EXPECT_EQ(pass(most * tuning::long_holdup), most);
  }
}

TEST(Spares, ThatComputeAndThenSleepNoLongerHoldUpTheNext) {
  PlainMachine machine{one_core, 40};
  const auto pass = [&](PlainMachine::Threads threads) {
    machine.threads = threads;
    for (int i = 0; i < 60; ++i) {
      machine.host.time += tuning::spare_after;
      machine.review_spares();
      machine.workers.back().remote.idle_since.set(never);
    }
    return machine.shared.spares_called.get();
  };
  EXPECT_LE(pass(PlainMachine::Threads::computing), tuning::computing_spares + 1);
  EXPECT_EQ(pass(PlainMachine::Threads::asleep), 40U);
}

TEST(Spares, NoneIsCalledForAThreadThatWasOnlyPreempted) {
  PlainMachine machine{one_core, 1};
  machine.threads = PlainMachine::Threads::preempted;
  for (int i = 0; i < 50; ++i) {
    machine.host.time += tuning::spare_after;
    EXPECT_TRUE(machine.review_spares());
  }
  EXPECT_EQ(machine.shared.spares_called.get(), 0U);
  machine.threads = PlainMachine::Threads::asleep;
  machine.review_spares();
  EXPECT_EQ(machine.shared.spares_called.get(), 1U);
}

TEST(Spares, OneIsCalledForARareLongRunButNotWhereLongRunsAreTheRule) {
  for (const int one_in : {300, 4}) {
    PlainMachine machine{one_core, 1};
    machine.threads = PlainMachine::Threads::computing;
    const PlainMachine::Fiber& fiber = machine.run_new_fiber(0);
    for (int run = 1; run <= 1200; ++run) {
      machine.host.time += run % one_in == 0 ? 10ms : 10us;
      machine[0].begin_run(*machine[0].yield());
    }
    ASSERT_EQ(machine[0].running(), &fiber);
    for (const Instant end = machine.host.time + 10ms; machine.host.time < end;) {
      machine.host.time += tuning::spare_after;
      machine.review_spares();
    }
    EXPECT_EQ(machine.shared.spares_called.get(), one_in == 300 ? 1U : 0U);
  }
}

TEST(Watchdogs, NeverRingForAWorkerThatGetsOnAndRingSoonerOnceOneHasBeenHeld) {
  PlainMachine machine{one_core, 1};
  PlainMachine::Worker& worker = machine[0];
  const auto run_for = [&](Duration length) {
    for (const Instant end = machine.host.time + length; machine.host.time < end;) {
      machine.host.time += 50us;
      worker.should_give_way();
      ASSERT_GT(machine.host.watchdog_at, machine.host.time);
    }
  };
  machine.run_new_fiber(0);
  machine.shared.hand_over_watch(worker.alarm(), worker.id, machine.host.time, true);
  run_for(1s);
  EXPECT_LE(machine.host.sets, (1s / tuning::balance_period) + 1);

  machine.host.time += 3ms;
  run_for(100ms);
  EXPECT_LE(machine.host.watchdog_at - machine.host.time, 2 * tuning::spare_after);

  run_for(1s);
  EXPECT_GE(machine.host.watchdog_at - machine.host.time, tuning::balance_period);
}

TEST(Spares, AnInactiveOnePassesOnAFiberThatArrivesAsItPassesOnAnother) {
  PlainMachine machine{one_core, 1};
  PlainMachine::Worker& spare = machine.workers.emplace_back(machine.host, machine.shared, w(1));
  machine[0].remote.gate.close();
  machine[0].remote.poller->on_interrupt = [&] {
    machine.shared.send(w(1), machine.new_fiber(), {});
  };
  machine.shared.send(w(1), machine.new_fiber(), {});
  spare.remote.poller->on_wait = [&](Duration /*limit*/) { machine.shared.stop(); };
  EXPECT_EQ(core::Idler{spare}.wait_for_work(), nullptr);
  EXPECT_EQ(machine[0].pick_when_idle(), &machine.fibers[0]);
  EXPECT_EQ(machine[0].pick_when_idle(), &machine.fibers[1]);
}

TEST(WorkerState, ChangesOnlyInOrder) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  PlainMachine machine{one_core};
  machine.run_new_fiber(0);
  EXPECT_DEATH(machine[0].begin_park(), "out of order");
  EXPECT_DEATH(machine.run_new_fiber(0), "out of order");
}

}  // namespace
}  // namespace hearth::test
