// Parking and waking a worker, claiming an idle one, and the watch. Each scenario makes the calls
// that Idler::park(), Idler::go_busy() and Shared::send() make, in their order.
#include "lockfree/idle_set.hpp"
#include "lockfree/inbox.hpp"
#include "lockfree/park_gate.hpp"
#include "lockfree/watch.hpp"
#include "lockfree/watchdog.hpp"
#include "model/expect.hpp"

namespace hearth::detail {
namespace {

struct Letter {
  Letter* next_in_inbox = nullptr;
  model::Plain text;
};

struct Sleeper {
  Sleeper() { gate.open(); }

  void send(Letter& letter, Instant stealable_at = never) {
    letter.text.use() = 1;
    inbox.push(letter, stealable_at);
    unpark();
  }

  void unpark() {
    if (gate.knock()) interrupted.store(true, std::memory_order_release);
  }

  void sleep() {
    model::await([this] { return interrupted.peek(); });
    interrupted.exchange(false, std::memory_order_acquire);
  }

  void receive(int count, bool looks_again = true) {
    for (;;) {
      inbox.drain([&](Letter& letter) { count -= letter.text.use(); });
      if (count == 0) return;
      gate.close();
      if (!looks_again || inbox.empty()) sleep();
      gate.open();
    }
  }

  Inbox<Letter> inbox;
  ParkGate<> gate;
  Atomic<bool> interrupted{false};
};

void two_senders_meet_a_parking_worker(bool looks_again) {
  Sleeper worker;
  std::array<Letter, 2> letters;
  model::in_parallel({[&] { worker.receive(2, looks_again); }, [&] { worker.send(letters[0]); },
                      [&] { worker.send(letters[1]); }});
}

TEST(ParkModel, NoWakeupIsLost) {
  model::expect_sound({.preemptions = 3, .stale_loads = 2},
                      [] { two_senders_meet_a_parking_worker(true); });
}

TEST(PlantedFault, AWorkerThatDoesNotLookAgainLosesAWakeup) {
  EXPECT_EQ(model::explore({}, [] { two_senders_meet_a_parking_worker(false); }).failure,
            "a thread waits for ever");
}

TEST(PlantedFault, AWeakerMemoryOrderLosesAWakeup) {
  EXPECT_EQ(model::explore({.drop_seq_cst = true}, [] { two_senders_meet_a_parking_worker(true); })
                .failure,
            "a thread waits for ever");
}

TEST(ParkModel, AnInboxNeverHidesAStealableItemFromThieves) {
  model::expect_sound({.preemptions = 3}, [] {
    Inbox<Letter> inbox;
    std::array<Letter, 2> letters;
    const Instant stealable{Duration{5}};
    model::in_parallel({[&] { inbox.push(letters[0], stealable); },
                        [&] { inbox.push(letters[1], stealable); },
                        [&] { inbox.drain([](Letter& /*letter*/) {}); }});
    model::require(inbox.empty() || inbox.stealable_at() <= stealable, "a thief would pass it by");
  });
}

Seat seat_at(unsigned position) {
  Seat seat{};
  seat.self = bit(position);
  return seat;
}

TEST(ClaimModel, OneWakerWinsAReservedWorkerAndItsNeighbourKeepsItsBits) {
  model::expect_sound({.preemptions = 3}, [] {
    IdleSet<> set{1};
    const Seat reserved = seat_at(0);
    const Seat neighbour = seat_at(1);
    set.add(reserved);
    set.set_reserved(reserved, true);
    int winners = 0;
    const auto claim = [&] { winners += set.claim(reserved) ? 1 : 0; };
    model::in_parallel({claim, claim, [&] {
                          set.set_reserved(neighbour, true);
                          set.add(neighbour);
                          set.set_reserved(reserved, false);
                        }});
    model::require(winners == 1, "not exactly one claim won");
    model::require(set.idle({}) == neighbour.self && set.reserved({}) == neighbour.self,
                   "a bit was lost");
  });
}

TEST(ClaimModel, AnIdleWorkersShardStaysInTheSummary) {
  model::expect_sound({.preemptions = 3, .stale_loads = 2}, [] {
    IdleSet<> set{1};
    set.add(seat_at(0));
    model::in_parallel({[&] { set.claim(seat_at(0)); },
                        [&] { set.unlist({}, Instant{tuning::watch_period}); },
                        [&] { set.add(seat_at(1)); }});
    model::require(set.shards_with_idle(0) != 0, "a distant search would not find it");
  });
}

struct ModelAlarm {
  void set_alarm(ShardId /*shard*/, Duration /*span*/) const { is_set.store(true); }
  void clear_alarm(ShardId /*shard*/) const { is_set.store(false); }

  mutable Atomic<bool> is_set{false};
};

// Worker 0 wakes and is then stuck for good. Worker 1 must not sleep with neither a time limit nor
// an alarm, though it tries to spare the shard one.
void one_gets_stuck_as_another_parks(bool share_a_shard, bool was_watched) {
  constexpr WorkerId stuck{0};
  constexpr WorkerId parker{1};
  std::array<HardwareThread, 2> threads{};
  threads[1].core = 1;
  threads[1].llc = share_a_shard ? 0 : 1;
  const Topology topology{threads};
  Watch<> watch{topology};
  Sleeper sleeper;
  const ModelAlarm timer;
  const AlarmSetter<ModelAlarm> alarm{timer};
  Instant far_needed;
  const Instant now{10 * tuning::tick};
  const auto go_busy = [&](Instant time) {
    watch.end_park(stuck);
    watch.hand_over(stuck, time, true, alarm, [&](WorkerId /*worker*/) { sleeper.unpark(); });
  };
  if (was_watched) {
    go_busy(share_a_shard ? now : Instant{});
    watch.volunteer(parker, Instant{}, far_needed);
    watch.begin_park(stuck);
  }
  watch.end_park(parker);
  const auto park = [&] {
    for (Instant time = now;; time += share_a_shard ? Duration{} : 2 * tuning::tick) {
      watch.sweep_if_due(parker, time, true, alarm, [](ShardId /*shard*/) {});
      watch.sweep_far_if_due(parker, time, [](ShardId /*shard*/) {});
      watch.stand_down(parker, time, alarm);
      sleeper.gate.close();
      watch.begin_park(parker);
      const Instant limit = watch.volunteer(parker, time, far_needed);
      if (limit != never && !share_a_shard) return;
      if (limit == never) {
        model::await([&] { return sleeper.interrupted.peek() || timer.is_set.peek(); });
        if (!sleeper.interrupted.exchange(false, std::memory_order_acquire)) return;
      }
      watch.end_park(parker);
      sleeper.gate.open();
    }
  };
  model::in_parallel({[&] { go_busy(now); }, park});
}

TEST(WatchModel, SomeoneWatchesAWorkerThatGetsStuck) {
  for (const bool share_a_shard : {true, false}) {
    for (const bool was_watching : {false, true}) {
      model::expect_sound({.preemptions = 5, .stale_loads = 3},
                          [=] { one_gets_stuck_as_another_parks(share_a_shard, was_watching); });
    }
  }
}

struct ModelWatchdogTimer {
  void set_watchdog(Duration /*span*/) const { is_set.store(true); }

  mutable Atomic<bool> is_set{false};
};

// The only worker wakes and is then stuck for good, just as a review ends.
void one_gets_stuck_as_a_review_ends() {
  const std::array<HardwareThread, 1> threads{};
  const Topology topology{threads};
  Watch<> watch{topology};
  Watchdog<> watchdog;
  const ModelWatchdogTimer timer;
  const Instant now{tuning::tick};
  watchdog.begin_review();
  model::in_parallel({[&] { watch.end_park(WorkerId{0}), watchdog.arm(timer, now); },
                      [&] {
                        model::require(watchdog.end_review(), "nobody rang");
                        if (!watch.has_parked_worker()) watchdog.arm(timer, now);
                      }});
  model::require(timer.is_set.load(), "nothing will call a spare");
}

TEST(WatchdogModel, IsSetForAWorkerThatGetsStuckAsAReviewEnds) {
  model::expect_sound({.preemptions = 5, .stale_loads = 3}, one_gets_stuck_as_a_review_ends);
}

TEST(PlantedFault, AWeakerMemoryOrderLeavesTheWatchdogUnset) {
  EXPECT_EQ(model::explore({.stale_loads = 3, .drop_seq_cst = true, .drop_release = true},
                           one_gets_stuck_as_a_review_ends)
                .failure,
            "nothing will call a spare");
}

TEST(PlantedFault, AWeakerMemoryOrderLeavesAStuckWorkerUnwatched) {
  for (const bool share_a_shard : {true, false}) {
    EXPECT_EQ(model::explore({.stale_loads = 3, .drop_seq_cst = true, .drop_release = true},
                             [=] { one_gets_stuck_as_another_parks(share_a_shard, share_a_shard); })
                  .failure,
              "a thread waits for ever");
  }
}

}  // namespace
}  // namespace hearth::detail
