// The workloads of common/data.hpp as simulated fibers.
#include "sim/scene.hpp"

namespace bench::sim {
namespace {

// Data that is only read is modelled as a copy for each worker, which needs no lock.
struct Shard {
  Home& home;
  Mailbox& lock;  // which holds a message while it is free
  std::vector<Object*> copies;
};

struct Store {
  DataPlan plan;
  std::vector<Shard> shards{};
};

Program use(const Shard& shard) {
  const bool is_locked = shard.copies.size() == 1;
  if (is_locked) co_yield Receive{&shard.lock};
  co_yield Work{{}, shard.copies[index(Cpu::current->id) % shard.copies.size()]};
  if (is_locked) co_yield Send{&shard.lock};
}

Program handle(Object& state, Instant due) {
  co_yield SleepUntil{due};
  co_yield Work{{}, &state};
}

Program session(Scene& scene, DataPlan plan) {
  Client& client = scene.tally.add_client();
  Random random{scene.next_seed()};
  Object& state = scene.object(plan.state);
  for (;;) {
    const Instant due = scene.now() + random.exponential(plan.wait);
    Program request = handle(state, due);
    co_yield Spawn{&request};
    co_yield Join{};
    client.answered(due, scene.now());
  }
}

Program shard_client(Scene& scene, std::shared_ptr<const Store> store) {
  Client& client = scene.tally.add_client();
  Random random{scene.next_seed()};
  for (Instant due = scene.now();;) {
    const std::size_t first = pick_shard(random, store->shards.size());
    if (store->plan.request == DataPlan::Request::fan_out) {
      for (unsigned i = 0; i < DataPlan::fan_out; ++i) {
        const Shard& shard = store->shards[(first + i) % store->shards.size()];
        Program part = use(shard);
        co_yield Spawn{&part, &shard.home};
      }
      co_yield Join{};
    } else {
      co_yield Arrive{&store->shards[first].home};
      for (const Program work = use(store->shards[first]); work.advance();) {
        co_yield work.state->action;
      }
      co_yield Depart{};
    }
    client.answered(due, scene.now());
    due = scene.now() + random.exponential(store->plan.wait);
    co_yield SleepUntil{due};
  }
}

}  // namespace

void add_data_clients(Scene& scene, const DataPlan& plan, unsigned clients) {
  if (plan.request == DataPlan::Request::per_request) {
    for (unsigned i = 0; i < clients; ++i) scene.engine.spawn(session(scene, plan));
    return;
  }
  const unsigned shards = DataPlan::shards_per_worker * scene.shape.workers;
  const auto store = std::make_shared<Store>(Store{plan});
  while (store->shards.size() < shards) {
    std::vector<Object*> copies(plan.only_reads ? scene.shape.workers : 1);
    for (Object*& copy : copies) copy = &scene.object(plan.state);
    store->shards.push_back({scene.home(), scene.mailbox({.messages = {0}}), std::move(copies)});
  }
  for (unsigned i = 0; i < clients; ++i) scene.engine.spawn(shard_client(scene, store));
}

}  // namespace bench::sim
