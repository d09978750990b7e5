// Properties of the scheduler over random machines, policies and orders of events. The seed is
// fixed unless RC_PARAMS sets one, as in RC_PARAMS="seed=7 max_success=10000".
#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <cstdlib>
#include <map>

#include "common/random.hpp"
#include "policy/fairness.hpp"
#include "sim/scene.hpp"
#include "support/model.hpp"

namespace hearth::test {
namespace {

namespace sim = bench::sim;
using SimWorker = sim::Engine::Worker;

template <class Property>
void check(Property property) {
  ::setenv("RC_PARAMS", "seed=1 max_success=100", 0);  // NOLINT(concurrency-mt-unsafe)
  EXPECT_TRUE(rc::check(property));
}

unsigned draw(unsigned least, unsigned most) {
  return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange(least, most + 1));
}

// Uneven at every level, as real machines are.
std::vector<HardwareThread> any_machine(unsigned most_cores_in_cluster) {
  std::vector<HardwareThread> threads;
  HardwareThread next;
  for (unsigned llcs = draw(1, 5); llcs > 0; --llcs, ++next.llc) {
    next.memory = next.node += draw(0, 1);
    for (unsigned clusters = draw(1, 2); clusters > 0; --clusters, ++next.cluster) {
      next.shares_l2 = draw(0, 1) == 1;
      next.speed = draw(0, 1);
      const unsigned smt = draw(1, 2);
      for (unsigned cores = draw(1, most_cores_in_cluster); cores > 0; --cores, ++next.core) {
        for (unsigned i = 0; i < smt; ++i, ++next.cpu) threads.push_back(next);
      }
    }
  }
  return threads;
}

Policy any_migrating_policy() {
  Policy policy;
  policy.placement = draw(0, 4) == 0 ? Policy::Placement::any : Policy::Placement::nearest;
  policy.reservation = static_cast<Policy::Reservation>(draw(0, 2));
  policy.groups = static_cast<Policy::Groups>(draw(0, 2));
  for (bool* rule : {&policy.handoff, &policy.wait_warm, &policy.siblings, &policy.whole_cores,
                     &policy.fast_cores, &policy.balance, &policy.spin, &policy.pack}) {
    *rule = draw(0, 3) != 0;
  }
  return policy;
}

constexpr Duration lifetime = 15ms;

// Does anything, in any order, including keeping its worker for milliseconds. Then it retires.
sim::Program wanderer(sim::Scene& scene, std::vector<sim::Mailbox*> boxes, std::size_t& retired) {
  bench::Random random{scene.next_seed()};
  sim::Object& state = scene.object(random.below(4) * 32 * 1024);
  for (const Instant end = scene.now() + lifetime; scene.now() < end;) {
    co_yield sim::Work{random.one_in(100) ? 5ms : 100ns + random.exponential(5us), &state};
    sim::Mailbox* box = boxes[random.below(boxes.size())];
    const std::array<sim::Action, 6> actions{
        sim::SleepUntil{scene.now() + random.exponential(30us)},
        sim::SleepUntil{scene.now() + random.exponential(400us)},
        sim::Send{box},
        sim::Send{box},
        sim::Receive{box},
        sim::MaybeYield{}};
    co_yield actions[random.below(actions.size())];
  }
  ++retired;
  for (;;) co_yield sim::SleepUntil{scene.now() + 1h};
}

sim::Program feeder(sim::Scene& scene, std::vector<sim::Mailbox*> boxes) {
  for (;;) {
    for (sim::Mailbox* box : boxes) co_yield sim::Send{box};
    co_yield sim::SleepUntil{scene.now() + 100us};
  }
}

struct World {
  World() : scene{topology, policy, costs, seeded()} {
    RC_LOG() << policy.to_string() << " on " << topology.workers() << " workers";
    for (unsigned i = draw(1, 4); i > 0; --i) {
      boxes.push_back(&scene.mailbox({.medium = static_cast<sim::Medium>(draw(0, 2))}));
    }
    sim::Group* group = &scene.engine.add_group();
    for (unsigned i = draw(1, 2 * topology.workers()); i > 0; --i) {
      scene.engine.spawn(wanderer(scene, boxes, retired), i % 3 == 0 ? group : nullptr);
    }
  }

  static bench::Parameters seeded() {
    bench::Parameters parameters;
    parameters.seed = draw(0, 1'000'000);
    return parameters;
  }

  void run() { scene.engine.run_until(scene.now() + lifetime); }
  [[nodiscard]] const std::deque<SimWorker>& workers() const { return scene.engine.workers(); }

  Topology topology{any_machine(2)};
  Policy policy = any_migrating_policy();
  sim::Costs costs;
  std::size_t retired = 0;
  sim::Scene scene;
  std::vector<sim::Mailbox*> boxes;
};

TEST(Property, NoFiberIsLostOrRunTwice) {
  check([] {
    World world;
    sim::Engine& engine = world.scene.engine;
    engine.on_run = [&](const SimWorker& chosen, const sim::Fiber& fiber) {
      for (const SimWorker& other : world.workers())
        RC_ASSERT(&other == &chosen || other.running() != &fiber);
      // One that was in two places would be chosen again while it waits.
      RC_ASSERT(!const_cast<sim::Fiber&>(fiber).word.borrow().has_value());
    };
    world.run();
    const std::size_t wanderers = engine.fibers().size();
    engine.spawn(feeder(world.scene, world.boxes));
    for (int i = 0; i < 200 && world.retired < wanderers; ++i) engine.run_until(engine.now() + 1ms);
    RC_ASSERT(world.retired == wanderers);
  });
}

TEST(Property, AReservationNeitherOutlivesItsWindowNorShrinksBeforeItsOwnerReturns) {
  check([] {
    bench::Random random{draw(0, 1'000'000)};
    std::vector<FiberRecord> records;
    for (unsigned i = draw(1, 4); i > 0; --i)
      records.push_back(trained({.sleep = draw(0, 600) * 1us}));
    ReservationBook book;
    Reservation expected;
    Instant now = start;
    for (int step = 0; step < 200; ++step) {
      const std::size_t which = random.below(records.size());
      const FiberKey fiber{which + 1};
      book.lapse(now += random.exponential(80us));
      book.admit(fiber, now, now);
      if (fiber == expected.owner) expected = {};
      now += random.exponential(20us);
      if (random.one_in(4)) continue;  // it blocked, but others were waiting
      book.reserve({}, fiber, records[which], now);
      if (const Instant until = now + records[which].short_sleep();
          until > std::max(now, expected.until)) {
        expected = {until, fiber};
      }
      RC_ASSERT(book.current().holds(now) == expected.holds(now));
      if (expected.holds(now))
        RC_ASSERT(book.current().until == expected.until && book.current().owner == expected.owner);
    }
  });
}

TEST(Property, AWorkerThatIsAwakeWithdrawsItsReservationWithItsWindow) {
  check([] {
    World world;
    sim::Engine& engine = world.scene.engine;
    std::vector<Instant> window_ends(world.topology.workers());
    engine.tracer = [&](const TraceEvent& event, const sim::Fiber* fiber) {
      if (event.kind == TraceEvent::Kind::reservation)
        window_ends[index(fiber->record.last)] = event.end;
    };
    for (const Instant end = engine.now() + lifetime; engine.now() < end;) {
      engine.run_until(engine.now() + 10us);
      const auto& set = engine.shared().idle_set;
      for (const SimWorker& worker : world.workers()) {
        const ShardId shard = worker.seat.shard;
        Instant& could_withdraw = window_ends[index(worker.id)];
        if (engine.shared().watch.is_parked(worker.id))
          could_withdraw = std::max(could_withdraw, engine.now());
        if ((set.reserved(shard) & set.idle(shard) & worker.seat.self) == 0) continue;
        RC_ASSERT(engine.now() <=
                  could_withdraw + tuning::slowest_wake + world.costs.long_park_wake);
      }
    }
  });
}

TEST(Property, AReservedWorkerIsNeverChosenWhileTheRulesOfferAnUnreservedOne) {
  check([] {
    Model model{any_machine(20)};
    const Topology& topology = model.topology();
    Policy policy = any_migrating_policy();
    policy.placement = Policy::Placement::nearest;
    policy.reservation = static_cast<Policy::Reservation>(draw(1, 2));
    bench::Random random{draw(0, 1'000'000)};
    FiberRecord record = trained({.run = draw(1, 300) * 1us, .move_cost = draw(0, 60) * 1us});
    for (int attempt = 0; attempt < 30; ++attempt) {
      const std::uint64_t rarity = 1 + random.below(topology.workers());
      for (unsigned i = 0; i < topology.workers(); ++i) {
        model[i] = {};
        model[i].idle = random.one_in(rarity);
        if (random.one_in(rarity)) model.reserve(i, someone_else, 1us + random.exponential(50us));
      }
      record.last = w(static_cast<unsigned>(random.below(topology.workers())));
      const Placement chosen = place(policy, model, {me, record, model.time});
      if (takes_idle_worker(chosen.reason)) RC_ASSERT(is_idle(model, chosen.worker));
      if (!is_reserved(model, chosen.worker) || chosen.reason == Reason::last_worker) continue;
      RC_ASSERT(chosen.reason == Reason::queued || policy.reservation == Policy::Reservation::soft);
      const Distance reach = std::max(Distance::llc, topology.distance(record.last, chosen.worker));
      for (unsigned i = 0; i < topology.workers(); ++i) {
        if (topology.distance(record.last, w(i)) <= reach)
          RC_ASSERT(!is_idle(model, w(i)) || is_reserved(model, w(i)));
      }
    }
  });
}

// Patience is taken at its longest: that towards the idle worker's distance.
TEST(Property, NoFiberWaitsBesideAnIdleWorkerBeyondThePromise) {
  check([] {
    World world;
    std::map<const sim::Fiber*, Duration> granted;
    world.scene.engine.tracer = [&](const TraceEvent& event, const sim::Fiber* fiber) {
      if (event.kind == TraceEvent::Kind::wakeup) granted[fiber] = event.end - event.begin;
    };
    world.scene.engine.on_run = [&](const SimWorker& /*chosen*/, const sim::Fiber& fiber) {
      const Duration longest =
          std::max(std::exchange(granted[&fiber], {}), patience_of(world.policy, fiber.record));
      const Instant now = world.scene.now();
      if (now - fiber.runnable_since < tuning::watch_period) return;
      for (const SimWorker& idler : world.workers()) {
        const Distance distance =
            std::max(Distance::llc, world.topology.distance(idler.id, fiber.record.last));
        const Duration patience = scale_by(distance, longest + tuning::least_patience);
        const Duration window =
            world.policy.reservation == Policy::Reservation::strict ? tuning::short_sleep : 0us;
        const Duration wake = world.costs.timer_overshoot + tuning::slowest_wake;
        const Instant since =
            std::max(fiber.runnable_since + patience, std::min(now, idler.remote.idle_since.get()));
        RC_ASSERT((now - since).count() <= (tuning::watch_period + wake + window).count());
      }
    };
    world.run();
  });
}

TEST(Property, NoPriorityStarves) {
  check([] {
    PriorityPicker picker;
    bench::Random random{draw(0, 1'000'000)};
    const std::array odds{draw(1, 2), draw(1, 8), draw(1, 30)};
    policy::Waiting waiting{};
    std::array<unsigned, priority_count> passed{};
    for (int step = 0; step < 1000; ++step) {
      for (unsigned p = 0; p < priority_count; ++p) waiting[p] += random.one_in(odds[p]) ? 1U : 0U;
      if (waiting == policy::Waiting{}) continue;
      const unsigned chosen = rank(picker.pick(waiting));
      RC_ASSERT(waiting[chosen] > 0U);
      for (unsigned p = 0; p < priority_count; ++p)
        passed[p] = p == chosen || waiting[p] == 0 ? 0 : passed[p] + 1;
      --waiting[chosen];
      RC_ASSERT(passed[0] <= 2U);
      RC_ASSERT(passed[1] <= tuning::priority_ratio + 1);
      RC_ASSERT(passed[2] <= tuning::priority_ratio * tuning::priority_ratio);
    }
  });
}

}  // namespace
}  // namespace hearth::test
