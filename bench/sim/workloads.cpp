// The benchmarks as simulated fibers. A program's reference parameters are owned by its Scene.
#include <algorithm>
#include <map>

#include "sim/scene.hpp"

namespace bench::sim {
namespace {

constexpr std::size_t kib = 1024;

// Real programs never repeat their timing exactly, and simulated ones that did would lock into
// step.
Duration jitter(Random& random, Duration usual) {
  return from_nanos(nanos(usual) * (0.9 + (0.2 * random.unit())));
}

Program handler(Scene& scene, Client& client, Handler habits) {
  Requests requests{habits, scene.next_seed()};
  Object& state = scene.object(habits.state);
  for (Instant due = scene.now();;) {
    const Request request = requests.next();
    co_yield Work{request.compute, request.walks ? &state : nullptr};
    client.answered(due, scene.now());
    due = scene.now() + request.think;
    co_yield SleepUntil{due};
  }
}

// --- Request and response ---

// One direction of a connection.
struct Wire {
  Mailbox& mailbox;
  Object& packet;  // written by the sender and read by the receiver
};

struct Protocol {
  std::size_t payload = 0;
  std::size_t server_state = 0;
};

// Assumed: a small packet with its headers and queue entries, and the socket, ring and stack lines
// that one end touches for each.
constexpr std::size_t packet_overhead = kib;
constexpr std::size_t endpoint_bytes = 8 * kib;

// The end that has a `client` speaks first.
Program endpoint(Scene& scene, Client* client, Wire in, Wire out, Protocol protocol) {
  Random random{scene.next_seed()};
  Object& state = scene.object(endpoint_bytes + (client == nullptr ? protocol.server_state : 0));
  const Access access = protocol.payload > 0 ? Access::streaming : Access::dependent;
  for (bool speaks = client != nullptr;; speaks = true) {
    const Instant sent = scene.now();
    if (speaks) {
      co_yield Work{jitter(random, scene.engine.costs().tcp_send), &state};
      co_yield Work{{}, &out.packet, access};
      co_yield Send{&out.mailbox};
    }
    co_yield Receive{&in.mailbox};
    co_yield Work{jitter(random, scene.engine.costs().tcp_receive), &in.packet, access};
    if (client != nullptr) client->answered(sent, scene.now());
  }
}

void add_pairs(Scene& scene, unsigned count, Protocol protocol) {
  const auto wire = [&] {
    return Wire{scene.mailbox({.medium = Medium::socket}),
                scene.object(packet_overhead + protocol.payload)};
  };
  for (unsigned i = 0; i < count; ++i) {
    const Wire there = wire();
    const Wire back = wire();
    scene.engine.spawn(endpoint(scene, &scene.tally.add_client(), back, there, protocol));
    scene.engine.spawn(endpoint(scene, nullptr, there, back, protocol));
  }
}

void tcp_rr(Scene& scene, const Job& job) { add_pairs(scene, job.count, {0, job.state}); }

// Reads and writes alternate, so on average half of a 16 KiB transfer goes each way.
void tbench(Scene& scene, const Job& job) { add_pairs(scene, job.count, {.payload = 8 * kib}); }

// --- The minimum run ---

Program batch(Scene& scene, Client& client, Work work) {
  for (;;) {
    const Instant began = scene.now();
    co_yield work;
    client.answered(began, scene.now());
    co_yield MaybeYield{};
  }
}

void mixed(Scene& scene, const Job& job) {
  for (unsigned i = 0; i < job.hogs; ++i) {
    scene.engine.spawn(batch(scene, scene.tally.add_background(), {1ns, &scene.object(job.state)}));
  }
  add_pairs(scene, job.count, {});
}

// Answers each request, which holds the number of its sender's mailbox.
Program server(Mailbox& requests, std::vector<Mailbox*> replies, Work work) {
  for (std::int64_t from = 0;;) {
    co_yield Receive{&requests, &from};
    co_yield work;
    co_yield Send{replies[static_cast<std::size_t>(from)]};
  }
}

// `count` clients of one server. Each sleeps, works and then asks again.
struct Star {
  unsigned count;
  Work serving;
  Duration sleep;
  Duration compute;
  std::size_t state;
  bool times_own_work;  // latency runs from the answer to the next request, not the reverse
};

Program star_client(Scene& scene, Mailbox& requests, Mailbox& reply, std::int64_t number,
                    Star star) {
  Client& client = scene.tally.add_client();
  Random random{scene.next_seed()};
  Object& state = scene.object(star.state);
  for (;;) {
    const Instant asked = scene.now();
    co_yield Send{&requests, number};
    co_yield Receive{&reply};
    if (!star.times_own_work) client.answered(asked, scene.now());
    if (star.sleep > 0ns) co_yield SleepUntil{scene.now() + star.sleep};
    co_yield Work{jitter(random, star.compute), &state};
    if (star.times_own_work) client.answered(asked, scene.now());
  }
}

void add_star(Scene& scene, const Star& star, Group* group) {
  Mailbox& requests = scene.mailbox();
  std::vector<Mailbox*> replies(star.count);
  for (Mailbox*& reply : replies) reply = &scene.mailbox();
  scene.engine.spawn(server(requests, replies, star.serving), group);
  for (unsigned i = 0; i < star.count; ++i) {
    scene.engine.spawn(star_client(scene, requests, *replies[i], i, star), group);
  }
}

void service(Scene& scene, const Job& job) {
  add_star(scene, {job.count, {1ns, &scene.object(job.state)}, {}, job.work, 0, false}, nullptr);
}

// --- The other classics. Each is one process in the original, and so one group here ---

void schbench(Scene& scene, const Job& job) {
  add_star(scene, {job.count, {200ns}, 100us, 300us, 256 * kib, true}, &scene.engine.add_group());
}

Program sender(Scene& scene, std::vector<Wire> receivers, Duration cost) {
  Random random{scene.next_seed()};
  for (;;) {
    for (const Wire& wire : receivers) {
      co_yield Work{jitter(random, cost), &wire.packet};
      co_yield Send{&wire.mailbox, scene.now().time_since_epoch().count()};
    }
  }
}

Program receiver(Scene& scene, Wire wire, Duration cost) {
  Client& client = scene.tally.add_client();
  for (std::int64_t sent = 0;;) {
    co_yield Receive{&wire.mailbox, &sent};
    co_yield Work{cost, &wire.packet};
    client.answered(Instant{Duration{sent}}, scene.now());
  }
}

// A group counts as its 40 fibers towards the load.
template <Medium medium>
void hackbench(Scene& scene, const Job& job) {
  constexpr unsigned side = 20;
  const Costs& costs = scene.engine.costs();
  const double share = std::array{0.0, costs.pipe_share, 1.0}[detail::index(medium)];
  const auto cost = [&](Duration tcp) { return costs.message + from_nanos(nanos(tcp) * share); };
  const unsigned groups =
      scene.shape.parameters.handlers.value_or(std::max(1U, job.count / (2 * side)));
  for (unsigned g = 0; g < groups; ++g) {
    Group* group = &scene.engine.add_group();
    std::vector<Wire> wires;
    for (unsigned i = 0; i < side; ++i) {
      wires.push_back(
          {scene.mailbox({.medium = medium, .capacity = 64}), scene.object(4 * line_bytes)});
      scene.engine.spawn(receiver(scene, wires.back(), cost(costs.tcp_receive)), group);
    }
    for (unsigned i = 0; i < side; ++i)
      scene.engine.spawn(sender(scene, wires, cost(costs.tcp_send)), group);
  }
}

Program producer(Scene& scene, Mailbox& full, Mailbox& empty, Object& lines) {
  Client& client = scene.tally.add_client();
  Random random{scene.next_seed()};
  for (;;) {
    const Instant began = scene.now();
    co_yield Work{jitter(random, scene.shape.run), &lines};
    co_yield Send{&full};
    co_yield Receive{&empty};
    client.answered(began, scene.now());
  }
}

void producer_consumer(Scene& scene, const Job& job) {
  for (unsigned i = 0; i < job.count; ++i) {
    Group* group = &scene.engine.add_group();
    Mailbox& full = scene.mailbox();
    Mailbox& empty = scene.mailbox();
    Object& lines = scene.object(scene.shape.parameters.state.value_or(16 * kib));
    scene.engine.spawn(producer(scene, full, empty, lines), group);
    scene.engine.spawn(server(full, {&empty}, {1us, &lines}), group);
  }
}

// Works in pieces with a short sleep now and then, as at a barrier or between a build's steps.
// Streamed data is never in any cache.
Program stepwise(Scene& scene, Duration compute, std::size_t bytes, Access access) {
  Client& client = scene.tally.add_client();
  Random random{scene.next_seed()};
  Object& state = scene.object(bytes);
  for (;;) {
    const Instant began = scene.now();
    if (access == Access::streaming) state = Object{bytes};
    co_yield Work{jitter(random, compute), &state, access};
    client.answered(began, scene.now());
    co_yield random.one_in(20) ? Action{SleepUntil{scene.now() + 20us}} : Action{MaybeYield{}};
  }
}

void stream(Scene& scene, const Job& job) {
  Group* group = &scene.engine.add_group();
  for (unsigned i = 0; i < job.count; ++i) {
    scene.engine.spawn(stepwise(scene, {}, 256 * kib, Access::streaming), group);
  }
}

void build(Scene& scene, const Job& job) {
  for (unsigned i = 0; i < job.count; ++i) {
    scene.engine.spawn(stepwise(scene, 100us, scene.shape.state, Access::dependent));
  }
}

// --- The workloads of common/data.hpp ---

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

Program flusher(Mailbox& flushes) {
  for (;;) {
    co_yield Receive{&flushes};
    co_yield Work{DataPlan::flush};
  }
}

Program session(Scene& scene, DataPlan plan, Mailbox* flushes) {
  Client& client = scene.tally.add_client();
  Random random{scene.next_seed()};
  Object& state = scene.object(plan.state);
  for (;;) {
    const Instant due = scene.now() + random.exponential(plan.wait);
    Program request = handle(state, due);
    if (flushes == nullptr) {
      co_yield Spawn{&request};
      co_yield Join{};
    } else {
      while (request.advance()) co_yield request.state->action;
      if (random.one_in(DataPlan::requests_per_flush)) co_yield Send{flushes};
    }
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

void add_data_clients(Scene& scene, const DataPlan& plan, unsigned clients) {
  if (!plan.has_shards()) {
    for (unsigned i = 0; i < clients; ++i) {
      Mailbox* flushes =
          plan.request == DataPlan::Request::write_behind ? &scene.mailbox({}) : nullptr;
      scene.engine.spawn(session(scene, plan, flushes));
      if (flushes != nullptr) scene.engine.spawn(flusher(*flushes));
    }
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

}  // namespace

void prepare(Scene& scene, const Job& job) {
  const std::map<std::string_view, void (*)(Scene&, const Job&)> programs{
      {"mixed", mixed},
      {"service", service},
      {"tcp-rr", tcp_rr},
      {"tbench", tbench},
      {"hackbench", hackbench<Medium::channel>},
      {"hackbench-pipes", hackbench<Medium::pipe>},
      {"schbench", schbench},
      {"producer-consumer", producer_consumer},
      {"stream", stream},
      {"build", build}};
  if (job.data) return add_data_clients(scene, *job.data, job.count);
  if (job.handlers.empty()) return programs.at(job.name)(scene, job);
  for (const Handler& habits : job.handlers) {
    Client& client = habits.is_client ? scene.tally.add_client() : scene.tally.add_background();
    scene.engine.spawn(handler(scene, client, habits));
  }
}

}  // namespace bench::sim
