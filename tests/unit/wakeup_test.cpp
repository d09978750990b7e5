#include "policy/wakeup.hpp"

#include <gtest/gtest.h>

#include <set>

#include "policy/spawn.hpp"
#include "support/model.hpp"

namespace hearth::test {
namespace {

constexpr const char* flat = "l3:1 core:4 pu:1";
constexpr const char* smt = "l3:1 core:4 pu:2";                      // siblings are 2n and 2n + 1
constexpr const char* deep = "pack:2 [numa] l3:2 l2:2 core:2 pu:1";  // L2s of 2, LLCs of 4

using Decision = std::pair<unsigned, Reason>;

Decision decide(const Model& model, const detail::policy::Wakeup& wakeup,
                std::string_view policy = "default") {
  const Placement placement = place(Policy::parse(policy), model, wakeup);
  return {index(placement.worker), placement.reason};
}

Decision decide(const Model& model, const Habits& habits, std::string_view policy = "default") {
  return decide(model, detail::policy::Wakeup{me, trained(habits), model.time}, policy);
}

Decision woken_by(const Model& model, const FiberRecord& waker, const Habits& habits,
                  std::string_view policy = "default") {
  return decide(model,
                {me, trained(habits), model.time, waker.last, is_about_to_block(waker), &waker},
                policy);
}

TEST(Handoff, HandsOffAFiberThatHasNothingToLose) {
  Model model{flat};
  model.make_idle({1, 2});
  EXPECT_EQ(woken_by(model, trained({.last = 0}), {.last = 1}), Decision(0, Reason::handoff));
  EXPECT_EQ(woken_by(model, trained({.last = 0}), {.last = 1}, "default,handoff=off"),
            Decision(1, Reason::last_worker));
}

TEST(Handoff, WeighsTheMoveAgainstTheRemoteWake) {
  Model model{flat};
  model.make_idle({1});
  const Habits wakee{.last = 1, .move_cost = 4us};
  EXPECT_EQ(woken_by(model, trained({.last = 0}), wakee), Decision(1, Reason::last_worker));
  model[1].parked = true;
  EXPECT_EQ(woken_by(model, trained({.last = 0}), wakee), Decision(0, Reason::handoff));
}

TEST(Handoff, NeedsAWakerThatIsAboutToBlock) {
  Model model{flat};
  model.make_idle({1});
  FiberRecord waker = trained({.last = 0});
  for (int i = 0; i < 8; ++i) waker.note_run_after_wake(50us);
  EXPECT_EQ(woken_by(model, waker, {.last = 1}), Decision(1, Reason::last_worker));
}

TEST(Handoff, ABriefWakeeEvictsNobody) {
  Model model{flat};
  model.make_idle({1});
  const FiberRecord waker = trained({.last = 0, .move_cost = 40us, .sleep = 16ns});
  EXPECT_EQ(woken_by(model, waker, {.last = 0, .run = 800ns}), Decision(0, Reason::handoff));
  EXPECT_EQ(woken_by(model, waker, {.last = 0, .run = 5us}), Decision(1, Reason::searched));
}

TEST(Spawning, FromAThreadTakesAWholeCoreInAnyLlc) {
  Model model{"l3:2 core:2 pu:2"};
  model.make_idle({1, 6, 7});
  EXPECT_EQ(place_new(Policy{}, model, {}).worker, w(6));
}

TEST(Spawning, FromAThreadGivesEachCoreOneBeforeAnyHasTwo) {
  Model model{smt};
  model.make_idle({0, 2, 4, 6});
  std::set<unsigned> cores;
  for (unsigned turn = 0; turn < 4; ++turn) {
    cores.insert(index(place_new(Policy{}, model, {.turn = w(turn)}).worker) / 2);
  }
  EXPECT_EQ(cores.size(), 4U);
}

TEST(LastWorker, PassesOverAParkedWorkerForASpinningOneIfThereIsLittleToLose) {
  Model model{flat};
  model.make_idle({1, 3});
  EXPECT_EQ(decide(model, {.last = 3}), Decision(3, Reason::last_worker));
  model[3].parked = true;
  EXPECT_EQ(decide(model, {.last = 3}), Decision(1, Reason::searched));
  EXPECT_EQ(decide(model, {.last = 3}, "default,pack=off"), Decision(3, Reason::last_worker));
  EXPECT_EQ(decide(model, {.last = 3, .move_cost = 20us}), Decision(3, Reason::last_worker));
  model.reserve(1, someone_else, 100us);
  EXPECT_EQ(decide(model, {.last = 3, .run = 30us}), Decision(1, Reason::took_reserved));
  model.reserve(1, someone_else, 10us);
  EXPECT_EQ(decide(model, {.last = 3, .run = 30us}), Decision(3, Reason::last_worker))
      << "the owner would wait for longer than the wake takes";
}

TEST(Packing, KeepsShortRunsOfALightLoadFromWakingAnotherWorker) {
  Model model{flat};
  model.make_idle({1});
  model[1].parked = true;
  model[0].backlog = 30us;
  const auto after_own_event = [&](Duration run, std::string_view policy = "default") {
    const FiberRecord record = trained({.run = run, .sleep = 400us});
    return decide(model,
                  {.fiber = me, .record = record, .due = start, .here = w(0), .is_own_event = true},
                  policy)
        .first;
  };
  EXPECT_EQ(after_own_event(5us), 0U);
  EXPECT_EQ(after_own_event(5us, "default,pack=off"), 1U);
  EXPECT_EQ(after_own_event(100us), 1U);
  model[0].load = full_load;
  EXPECT_EQ(after_own_event(5us), 1U) << "the load is no longer light";
}

TEST(LastWorker, ReturnsToItsIdleLastWorker) {
  Model model{flat};
  model.make_idle({0, 1, 2, 3});
  EXPECT_EQ(decide(model, {.last = 2}), Decision(2, Reason::last_worker));
}

TEST(LastWorker, TheOwnerReturnsToItsReservedWorker) {
  Model model{flat};
  model.make_idle({0});
  model.reserve(2, me);
  EXPECT_EQ(decide(model, {.last = 2, .run = 400us}), Decision(2, Reason::last_worker));
}

TEST(LastWorker, UsesAnothersReservedWorkerIfDoneInTimeOrWithMoreToLose) {
  Model model{flat};
  model.make_idle({0});
  model.reserve(2, someone_else, 20us, 30us);
  EXPECT_EQ(decide(model, {.last = 2, .run = 15us}), Decision(2, Reason::last_worker));
  EXPECT_EQ(decide(model, {.last = 2, .run = 100us, .move_cost = 40us}),
            Decision(2, Reason::last_worker));
}

TEST(LastWorker, StaysOnAWhollyIdleCore) {
  Model model{smt};
  model.make_idle({2, 3, 6, 7});
  EXPECT_EQ(decide(model, {.last = 7, .run = 200us}), Decision(7, Reason::last_worker));
}

TEST(Sibling, IsTakenUnlessTheWaitIsShorterThanItsSlowdown) {
  Model model{smt};
  model.make_idle({1, 4, 5});
  EXPECT_EQ(decide(model, {.run = 20us, .move_cost = 20us}), Decision(1, Reason::sibling));
  model[0].backlog = 1us;
  EXPECT_EQ(decide(model, {.run = 20us, .move_cost = 20us}), Decision(0, Reason::waited));
}

TEST(Sibling, PassesOverAReservedSibling) {
  Model model{smt};
  model.make_idle({4});
  model.reserve(1, someone_else);
  EXPECT_EQ(decide(model, Habits{}), Decision(4, Reason::searched));
}

TEST(WaitingForWarmth, WaitsForAShortBacklogOnly) {
  Model model{flat};
  model.make_idle({1});
  const Habits warm{.move_cost = 30us};
  model[0].backlog = 10us;
  EXPECT_EQ(decide(model, warm), Decision(0, Reason::waited));
  EXPECT_EQ(decide(model, warm, "default,wait_warm=off"), Decision(1, Reason::searched));
  EXPECT_EQ(decide(model, Habits{}), Decision(1, Reason::searched));
  model[0].backlog = 500us;
  EXPECT_EQ(decide(model, warm), Decision(1, Reason::searched));
}

TEST(WaitingForWarmth, WaitsLongerWhenTheAlternativeIsFar) {
  Model model{deep};
  model[0].backlog = 100us;
  model.make_idle({12});
  EXPECT_EQ(decide(model, {.move_cost = 30us}), Decision(0, Reason::waited));
  model.make_idle({3});
  EXPECT_EQ(decide(model, {.move_cost = 30us}), Decision(3, Reason::searched));
}

TEST(WaitingForWarmth, GivesWayToALastingImbalance) {
  Model model{flat};
  model.make_idle({1});
  model[0].backlog = 10us;
  model[0].load = 2 * full_load;
  const Habits heavy{.move_cost = 30us, .sleep = 1us};
  EXPECT_EQ(decide(model, heavy), Decision(1, Reason::searched));
  EXPECT_EQ(decide(model, heavy, "default,balance=off"), Decision(0, Reason::waited));
  model[1].load = full_load;
  EXPECT_EQ(decide(model, heavy), Decision(0, Reason::waited));
}

TEST(Searching, SearchesOutwardLevelByLevel) {
  Model model{deep};
  for (const unsigned nearer : {9U, 1U, 4U, 6U}) {  // machine, node, LLC and L2, seen from 7
    model.make_idle({nearer});
    EXPECT_EQ(decide(model, {.last = 7}), Decision(nearer, Reason::searched));
  }
}

TEST(Searching, PrefersAWholeCoreToANearerIdleThread) {
  Model model{smt};
  model.make_idle({2, 6, 7});
  EXPECT_EQ(decide(model, Habits{}), Decision(6, Reason::searched));
  EXPECT_EQ(decide(model, Habits{}, "default,whole_cores=off"), Decision(2, Reason::searched));
}

TEST(Searching, SkipsReservedWorkersUntilTheirWindowEnds) {
  Model model{flat};
  model.make_idle({3});
  model.reserve(1, someone_else, 100us);
  EXPECT_EQ(decide(model, Habits{}), Decision(3, Reason::searched));
  EXPECT_EQ(decide(model, Habits{}, "default,reservation=off"), Decision(1, Reason::searched));
  model.time += 100us;
  EXPECT_EQ(decide(model, Habits{}), Decision(1, Reason::searched));
}

TEST(WaitingForWarmth, CountsWhatTheOwnerOfAReservedWorkerWouldLose) {
  Model model{flat};
  model[0].backlog = 80us;
  model.reserve(1, someone_else, 10us, 0us);
  EXPECT_EQ(decide(model, {.move_cost = 30us}), Decision(1, Reason::took_reserved));
  model.reserve(1, someone_else, 100us, 50us);
  EXPECT_EQ(decide(model, {.move_cost = 30us}), Decision(1, Reason::took_reserved))
      << "it is gone before the owner returns";
  model.reserve(1, someone_else, 10us, 50us);
  EXPECT_EQ(decide(model, {.move_cost = 30us}), Decision(0, Reason::waited));
}

TEST(Balance, MovesShortRunsOffASharedCoreOnceAPeriod) {
  Model model{smt};
  model.make_idle({6, 7});
  model[6].parked = true;
  const FiberRecord record = trained({.run = 2us, .move_cost = 2us, .sleep = 2us});
  detail::policy::Wakeup wakeup{me, record, model.time, w(0), true, &record};
  EXPECT_EQ(decide(model, wakeup), Decision(0, Reason::handoff));
  wakeup.balance_is_due = true;
  EXPECT_EQ(decide(model, wakeup), Decision(6, Reason::better_core));
  EXPECT_EQ(decide(model, wakeup, "default,whole_cores=off"), Decision(0, Reason::handoff));
  model[6].parked = false;
  EXPECT_EQ(decide(model, wakeup), Decision(0, Reason::handoff)) << "it may soon be busy again";
}

TEST(Searching, CoversAnLlcOfMoreThan64Workers) {
  Model model{"pack:2 l3:1 core:56 pu:2"};
  model.make_idle({100, 112, 113});
  EXPECT_EQ(decide(model, {.last = 3}), Decision(100, Reason::searched));
}

TEST(Searching, ReadsNoMoreOfALargeMachineThanOfASmallOne) {
  const auto reads = [](const char* description) {
    Model model{description};
    model.make_idle({model.topology().workers() - 1});
    EXPECT_EQ(decide(model, Habits{}).second, Reason::searched);
    return model.reads;
  };
  EXPECT_EQ(reads("l3:64 core:2 pu:2"), reads("l3:2 core:2 pu:2"));
}

TEST(Searching, PrefersFasterCores) {
  std::vector<HardwareThread> threads;
  for (unsigned i = 0; i < 4; ++i) threads.push_back({.cpu = i, .core = i, .speed = i / 3});
  Model model{threads};
  model.make_idle({1, 2, 3});
  EXPECT_EQ(decide(model, Habits{}), Decision(3, Reason::searched));
  EXPECT_EQ(decide(model, Habits{}, "default,fast_cores=off"), Decision(1, Reason::searched));
  model[3].parked = true;
  const FiberRecord record = trained({.last = 1, .run = 200us, .move_cost = 20us});
  detail::policy::Wakeup wakeup{me, record, model.time};
  EXPECT_EQ(decide(model, wakeup), Decision(1, Reason::last_worker));
  wakeup.balance_is_due = true;
  EXPECT_EQ(decide(model, wakeup), Decision(3, Reason::better_core));
}

TEST(ReservedWorker, TakesAReservedWorkerBeforeLeavingTheLlcUnlessStrict) {
  Model model{deep};
  model.make_idle({5});
  model.reserve(2, someone_else);
  EXPECT_EQ(decide(model, Habits{}), Decision(2, Reason::took_reserved));
  EXPECT_EQ(decide(model, Habits{}, "default,reservation=strict"), Decision(5, Reason::searched));
}

TEST(ReservedWorker, IsNotTakenUnderStrictByThePlacementWithNoMemory) {
  Model model{flat};
  model.reserve(2, someone_else, 20us);
  const Habits long_runner{.run = 100us};
  EXPECT_EQ(decide(model, long_runner, "any-idle,reservation=soft").second, Reason::took_reserved);
  const FiberRecord record = trained(long_runner);
  EXPECT_EQ(decide(model, {me, record, model.time, w(2)}, "any-idle,reservation=strict").second,
            Reason::queued);
}

TEST(NobodyIdle, QueuesOnItsLastWorker) {
  const Model model{flat};
  EXPECT_EQ(decide(model, {.last = 2}), Decision(2, Reason::queued));
}

TEST(NobodyIdle, UnderStrictWaitsOutAnothersWindow) {
  Model model{flat};
  model.reserve(2, someone_else, 20us);
  EXPECT_EQ(decide(model, {.last = 2, .run = 100us}, "default,reservation=strict"),
            Decision(2, Reason::queued));
  EXPECT_TRUE(waits_out_window(Policy::parse("default,reservation=strict"), Reason::queued));
  EXPECT_FALSE(waits_out_window(Policy{}, Reason::queued));
}

TEST(ReservationHole, AWakeeIsNotPulledOntoAWorkerThatItsWakerWillWantBack) {
  Model model{flat};
  const FiberRecord waker = trained({.last = 0, .move_cost = 40us, .sleep = 10us});
  const Habits long_runner{.last = 1, .run = 200us};
  EXPECT_EQ(woken_by(model, waker, long_runner), Decision(0, Reason::handoff));
  model.make_idle({2});
  EXPECT_EQ(woken_by(model, waker, long_runner), Decision(2, Reason::searched));
  EXPECT_EQ(woken_by(model, waker, long_runner, "default,reservation=off"),
            Decision(0, Reason::handoff));
  EXPECT_EQ(woken_by(model, waker, {.last = 1, .run = 5us}), Decision(0, Reason::handoff));
}

TEST(ReservationHole, AnotherFibersClaimOnTheSameLastWorkerYields) {
  Model model{flat};
  model.make_idle({3});
  model.reserve(2, someone_else, 20us, 30us);
  const Habits rival{.last = 2, .run = 100us, .move_cost = 5us};
  EXPECT_EQ(decide(model, rival), Decision(3, Reason::searched));
  EXPECT_EQ(decide(model, rival, "default,reservation=off"), Decision(2, Reason::last_worker));
}

TEST(Baselines, DifferOnlyAsTheirNamesSay) {
  Model model{flat};
  model[0].backlog = 1us;
  model.make_idle({3});
  model.reserve(1, someone_else);
  const Habits warm{.move_cost = 30us};
  EXPECT_EQ(decide(model, warm, "previous-first"), Decision(1, Reason::searched));
  EXPECT_EQ(decide(model, warm, "reserve-only"), Decision(3, Reason::searched));
  EXPECT_EQ(decide(model, warm, "never-migrate"), Decision(0, Reason::pinned));
  const FiberRecord record = trained({.last = 1});
  EXPECT_EQ(decide(model, {me, record, model.time, w(3)}, "any-idle"),
            Decision(3, Reason::searched));
}

TEST(Pinning, OverridesEveryRule) {
  Model model{flat};
  model.make_idle({2, 3});
  const FiberRecord waker = trained({.last = 0});
  const FiberRecord record = trained({.last = 1});
  EXPECT_EQ(decide(model, {me, record, model.time, w(0), true, &waker, true}),
            Decision(1, Reason::pinned));
}

TEST(Gathering, MovesAMemberToAnIdleWorkerInThePreferredLlc) {
  Model model{deep};
  model.make_idle({0});
  const FiberRecord record = trained({});
  detail::policy::Wakeup wakeup{me, record, model.time};
  wakeup.gather_in = LlcId{2};
  EXPECT_EQ(decide(model, wakeup), Decision(0, Reason::last_worker));
  model.make_idle({10});
  EXPECT_EQ(decide(model, wakeup), Decision(10, Reason::group));
  EXPECT_EQ(place_new(Policy{}, model, {.spawner = w(1), .gather_in = LlcId{2}}).worker, w(10));
}

TEST(Spawning, StartsOnTheSpawnerAndSharesABatchAtOnce) {
  Model model{flat};
  model.make_idle({3});
  const Start lone = place_new(Policy{}, model, {.spawner = w(1)});
  EXPECT_EQ(lone.worker, w(1));
  EXPECT_GT(lone.patience, 0ns);
  EXPECT_FALSE(lone.call_thief);
  const Start batch = place_new(Policy{}, model, {.spawner = w(1), .spawner_has_queue = true});
  EXPECT_EQ(batch.patience, 0ns);
  EXPECT_TRUE(batch.call_thief);
  EXPECT_EQ(place_new(Policy{}, model, {}).worker, w(3));
  EXPECT_EQ(
      place_new(Policy::parse("never-migrate"), model, {.spawner = w(1), .turn = w(2)}).worker,
      w(2));
}

}  // namespace
}  // namespace hearth::test
