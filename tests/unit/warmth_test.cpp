// The order in which one worker serves a crowd of clients whose states outgrow its cache.
#include <gtest/gtest.h>

#include <algorithm>
#include <deque>
#include <map>
#include <vector>

#include "support/host.hpp"

namespace hearth::test {
namespace {

struct Crowd {
  unsigned clients = 32;
  Duration warm_run = 10us;
  Duration cold_run = 60us;
  Duration absence = 5us;  // from an answer to that client's next request
  std::string_view policy = "default";
  Duration one_long_run{};  // early on
  bool has_yielder = false;
  // A state that has not been used for this long has left the last-level cache too.
  Duration evicted_after = Duration::max();
  Duration evicted_run{};
  Duration stall{};  // of the whole worker, after which the longest wait is counted anew
};

// The cache holds the states of the last few clients that were served.
class CrowdedWorker {
 public:
  explicit CrowdedWorker(const Crowd& crowd) : crowd_{crowd} {
    machine_.shared.store_policy(Policy::parse(crowd.policy));
    machine_.shared.announce_settings();
    worker_.adopt_settings();
    for (unsigned i = 0; i < crowd.clients; ++i) {
      Client& client = machine_.new_fiber();
      client.record.last = w(0);
      asleep_.push_back({&client, now()});
    }
    worker_.remote.poller->on_poll = [this] { return poll(); };
    if (crowd.has_yielder) {
      yielder_ = &machine_.new_fiber();
      yielder_->record.last = w(0);
      worker_.requeue(*yielder_);
    }
    if (crowd.stall != Duration::zero()) {
      run_for(100ms);
      machine_.host.time += crowd.stall;
      run_for(50ms);
      longest_wait = {};
    }
    run_for(1s + crowd.one_long_run);
    if (yielder_ != nullptr) longest_wait = std::max(longest_wait, now() - yielder_->due);
  }

  std::vector<const core::Entity*> order;
  Duration longest_wait{};

 private:
  using Client = PlainHost::Fiber;

  struct Request {
    Client* client;
    Instant due;
  };

  [[nodiscard]] Instant now() const { return machine_.host.time; }

  void run_for(Duration span) {
    for (const Instant end = now() + span; now() < end;) step();
  }

  bool poll() {
    const std::size_t before = asleep_.size();
    for (; !asleep_.empty() && asleep_.front().due <= now(); asleep_.pop_front())
      worker_.placer().wake(*asleep_.front().client);
    return asleep_.size() != before;
  }

  void step() {
    worker_.clock.restart();
    Client* client = next_ != nullptr ? next_ : worker_.choose_next();
    if (client == nullptr) {
      machine_.host.time = asleep_.front().due;
      return;
    }
    longest_wait = std::max(longest_wait, now() - client->due);
    const bool is_long = client->goes_first && order.size() > 1000;
    worker_.begin_run(*client);
    if (client == yielder_) return yield();
    machine_.host.time += length_of_run(*client);
    if (is_long) machine_.host.time += std::exchange(crowd_.one_long_run, {});
    order.push_back(client);
    next_ = worker_.block();
    worker_.vacate();
    asleep_.push_back({client, now() + crowd_.absence});
  }

  void yield() {
    machine_.host.time += 2us;
    next_ = worker_.yield();
    worker_.vacate();
    if (next_ != yielder_) worker_.requeue(*yielder_);
  }

  // One state in four outlasts any absence, as under a cache's random replacement.
  Duration length_of_run(const Client& client) {
    const Instant used_at = std::exchange(used_at_[&client], now());
    if (is_cached(client)) return crowd_.warm_run;
    const bool is_evicted = now() - used_at > crowd_.evicted_after && ++long_absences_ % 4 != 0;
    return is_evicted ? crowd_.evicted_run : crowd_.cold_run;
  }

  bool is_cached(const Client& client) {
    constexpr std::size_t capacity = 6;
    const bool was_there = std::erase(cache_, &client) != 0;
    cache_.push_back(&client);
    if (cache_.size() > capacity) cache_.pop_front();
    return was_there;
  }

  Crowd crowd_;
  PlainMachine machine_{"core:1 pu:1"};
  PlainMachine::Worker& worker_ = machine_[0];
  Client* next_ = nullptr;
  Client* yielder_ = nullptr;
  std::deque<Request> asleep_;
  std::deque<const Client*> cache_;
  std::map<const Client*, Instant> used_at_;
  unsigned long_absences_ = 0;
};

Crowd in_order_of_arrival(Crowd crowd) {
  crowd.policy = "default,warm_first=off";
  return crowd;
}

double gain_of(const Crowd& crowd) {
  return static_cast<double>(CrowdedWorker{crowd}.order.size()) /
         static_cast<double>(CrowdedWorker{in_order_of_arrival(crowd)}.order.size());
}

TEST(WarmFirst, ServesACrowdFasterThanTheOrderOfArrival) {
  for (const Duration cold_run : {60us, 400us, 2000us})
    EXPECT_GT(gain_of({.warm_run = cold_run / 6, .cold_run = cold_run}), 2) << cold_run.count();
}

TEST(WarmFirst, KeepsNoClientWaitingForMoreThanTwoRounds) {
  for (const unsigned clients : {12U, 32U, 200U}) {
    for (const Duration cold_run : {25us, 60us, 400us}) {
      const Crowd crowd{.clients = clients, .cold_run = cold_run};
      EXPECT_LE(CrowdedWorker{crowd}.longest_wait, 2 * clients * cold_run)
          << clients << " clients with cold runs of " << cold_run.count() << " ns";
    }
  }
}

// Behind a long queue, fibers that serve events have every other turn, and so may pass it once.
TEST(WarmFirst, LeavesAFiberThatServesNoEventItsTurn) {
  for (Duration cold_run = 100us; cold_run <= 400us; cold_run += 30us) {
    const Crowd crowd{.cold_run = cold_run, .has_yielder = true};
    EXPECT_LE(CrowdedWorker{crowd}.longest_wait, 2 * 2 * crowd.clients * cold_run)
        << cold_run.count();
  }
}

TEST(WarmFirst, GoesOnAfterOneLongRun) {
  EXPECT_GT(CrowdedWorker{{.one_long_run = 900ms}}.order.size(),
            CrowdedWorker{{}}.order.size() * 9 / 10);
}

// In order of arrival, even a round of evicted states is short enough to keep them for the next.
TEST(WarmFirst, DoesNotKeepStatesOutOfTheLastLevelCacheByItsOwnLongRounds) {
  for (const Duration cold_run : {12us, 25us}) {
    const Crowd crowd{.clients = 64,
                      .warm_run = 8us,
                      .cold_run = cold_run,
                      .evicted_after = 7ms,
                      .evicted_run = 120us,
                      .stall = 10ms};
    EXPECT_LE(CrowdedWorker{crowd}.longest_wait, 2 * crowd.clients * cold_run) << cold_run.count();
  }
}

TEST(WarmFirst, GivesEveryClientAShare) {
  const Crowd crowd;
  std::map<const core::Entity*, std::size_t> served;
  for (const core::Entity* client : CrowdedWorker{crowd}.order) ++served[client];
  const std::size_t turns = CrowdedWorker{in_order_of_arrival(crowd)}.order.size() / crowd.clients;
  ASSERT_EQ(served.size(), crowd.clients);
  for (const auto& [client, requests] : served) EXPECT_GE(requests, turns / 2);
}

TEST(WarmFirst, KeepsTheOrderOfArrivalForIndependentRequestsAndUnderTheBaselines) {
  const auto is_round_robin = [](const Crowd& crowd) {
    const CrowdedWorker worker{crowd};
    return std::equal(worker.order.begin() + crowd.clients, worker.order.end(),
                      worker.order.begin());
  };
  EXPECT_FALSE(is_round_robin({}));
  EXPECT_TRUE(is_round_robin({.absence = 2 * tuning::short_sleep}));
  for (const std::string_view baseline : {"previous-first", "any-idle", "never-migrate"})
    EXPECT_TRUE(is_round_robin({.policy = baseline})) << baseline;
}

TEST(WarmFirst, HardlyLengthensARoundWhenAColdStartIsCheap) {
  const Crowd crowd{.warm_run = 28us, .cold_run = 30us};
  EXPECT_LE(CrowdedWorker{crowd}.longest_wait,
            CrowdedWorker{in_order_of_arrival(crowd)}.longest_wait * 11 / 10);
}

// Rounds of a queue whose fibers start cold, and then spend all that they are allowed.
class RoundsOfTheQueue : public testing::Test {
 protected:
  int fibers = tuning::long_memory;

  // Returns how long they took.
  Duration run(int rounds, Duration cold_run) {
    constexpr Duration warm_run = 10us;
    const Instant began = now_;
    for (int round = 0; round < rounds; ++round) {
      const Instant due = now_ - 1ns;
      for (int fiber = 0; fiber < fibers; ++fiber) {
        Allowance allowance;
        starts_.begin(allowance, due, now_);
        starts_.end(cold_run, allowance);
        for (now_ += cold_run; allowance.is_left(); now_ += warm_run)
          starts_.spend(warm_run, allowance);
      }
    }
    return now_ - began;
  }

  bool keep_the_order_of_arrival(int rounds, Duration cold_run) {
    return run(rounds, cold_run) == rounds * fibers * cold_run;
  }

 private:
  ColdStarts starts_;
  Instant now_ = start;
};

TEST_F(RoundsOfTheQueue, KeepTheOrderOfArrivalAtFirstAndAgainNowAndThen) {
  EXPECT_TRUE(keep_the_order_of_arrival(tuning::baseline_rounds - 1, 60us));
  run(5, 60us);
  int in_order = 0;
  for (int round = 0; round < tuning::baseline_rounds + tuning::long_memory; ++round)
    in_order += keep_the_order_of_arrival(1, 60us) ? 1 : 0;
  EXPECT_GE(in_order, tuning::baseline_rounds - 1);
  EXPECT_LE(in_order, tuning::baseline_rounds);
}

TEST_F(RoundsOfTheQueue, ReturnToTheOrderOfArrivalWhenColdStartsDoubleOrHalve) {
  run(10, 60us);
  for (const Duration cold_run : {150us, 60us}) {
    run(2, cold_run);  // one shows the change, and one hands out what was earned before
    EXPECT_TRUE(keep_the_order_of_arrival(tuning::baseline_rounds - 1, cold_run))
        << cold_run.count();
    run(5, cold_run);
    EXPECT_FALSE(keep_the_order_of_arrival(1, cold_run)) << cold_run.count();
  }
}

TEST_F(RoundsOfTheQueue, CountTogetherIfShortSoThatChanceIsNoChange) {
  fibers = 2;
  int in_order = 0;
  for (int round = 0; round < 1000; ++round)
    in_order += keep_the_order_of_arrival(1, round % 2 == 0 ? 40us : 100us) ? 1 : 0;
  EXPECT_LT(in_order, 200);
}

TEST_F(RoundsOfTheQueue, TakeAtMostTwiceAsLongAsInOrderOfArrivalThoughColdStartsGrowDearer) {
  const Duration in_order = run(1, 60us);
  run(9, 60us);
  run(10, 110us);
  EXPECT_LE(run(10, 110us) / 10, 2 * in_order * 101 / 100);
}

}  // namespace
}  // namespace hearth::test
