#include "live/workloads.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <hearth/hearth.hpp>
#include <memory>
#include <stdexcept>

#include "common/placement.hpp"

namespace bench {
namespace {

using namespace std::chrono_literals;
namespace this_fiber = hearth::this_fiber;

// Refuses, before allocating any of it, state that would bring the machine to swap.
void check_memory(std::size_t fibers, std::size_t bytes_each) {
  const auto memory = static_cast<std::size_t>(::sysconf(_SC_PHYS_PAGES) * ::getpagesize());
  if (fibers * bytes_each > memory / 2) {
    throw std::invalid_argument{std::to_string(fibers) + " fibers with " + format_size(bytes_each) +
                                " each need more than half of this machine's memory"};
  }
}

std::shared_ptr<WorkingSet> make_state(const Trial& trial, std::size_t bytes) {
  return std::make_shared<WorkingSet>(bytes, trial.shape.parameters.seed + trial.fibers.size());
}

void add_handler(Trial& trial, const Handler& handler) {
  Client& client = handler.is_client ? trial.tally.add_client() : trial.tally.add_background();
  const std::uint64_t seed = (trial.shape.parameters.seed << 32U) + trial.fibers.size();
  trial.fibers.emplace_back(
      [&trial, &client, handler, seed, state = make_state(trial, handler.state)] {
        Requests requests{handler, seed};
        Instant due = Clock::now();
        do {
          const Request request = requests.next();
          if (request.walks) state->walk();
          trial.arithmetic.run(request.compute);
          const Instant done = Clock::now();
          client.answered(due, done);
          due = done + request.think;
        } while (this_fiber::sleep_until(due));
      });
}

void add_handlers(Trial& trial, const PlacementWorkload& workload) {
  const std::vector<Handler> handlers = workload.handlers(trial.shape);
  const auto with_state =
      std::ranges::count_if(handlers, [](const Handler& h) { return h.state != 0; });
  check_memory(static_cast<std::size_t>(with_state), trial.shape.state);
  for (const Handler& handler : handlers) add_handler(trial, handler);
}

// Each end sends one byte and waits for one, as netperf's TCP_RR does. With `state`, the server
// walks that much of its own for each request.
void add_tcp_pairs(Trial& trial, unsigned pairs, std::size_t state_bytes) {
  check_memory(pairs, state_bytes);
  auto listener = hearth::TcpListener::bind("127.0.0.1:0").value();
  for (unsigned i = 0; i < pairs; ++i) {
    const auto near = std::make_shared<hearth::TcpStream>(
        hearth::TcpStream::connect(listener.local_address()).value());
    const auto far = std::make_shared<hearth::TcpStream>(listener.accept().value());
    trial.fibers.emplace_back([near, &client = trial.tally.add_client()] {
      std::array<std::byte, 64> buffer{};
      const std::span one = std::span{buffer}.first(1);
      for (Instant sent = Clock::now(); near->write_all(one) && near->read(buffer) == 1U;) {
        const Instant now = Clock::now();
        client.answered(std::exchange(sent, now), now);
      }
    });
    trial.fibers.emplace_back([far, state = make_state(trial, state_bytes)] {
      std::array<std::byte, 64> buffer{};
      while (far->read(buffer) == 1U) {
        state->walk();
        if (!far->write_all(std::span{buffer}.first(1))) break;
      }
    });
  }
}

void tcp_rr(Trial& trial) {
  add_tcp_pairs(trial, trial.shape.count(100), trial.shape.parameters.state.value_or(0));
}

// A fiber that never blocks, and offers to yield after each walk of its state.
void add_batch_fibers(Trial& trial, unsigned count, std::size_t state_bytes) {
  check_memory(count, state_bytes);
  for (unsigned i = 0; i < count; ++i) {
    trial.fibers.emplace_back(
        [&client = trial.tally.add_background(), state = make_state(trial, state_bytes)] {
          while (!this_fiber::cancelled()) {
            state->walk();
            const Instant now = Clock::now();
            client.answered(now, now);
            this_fiber::maybe_yield();
          }
        });
  }
}

// Two batch fibers fill a worker's L2 between them, so each switch costs them something.
void mixed(Trial& trial) {
  add_batch_fibers(trial, trial.shape.parameters.hogs.value_or(2 * trial.shape.workers),
                   2 * trial.shape.state);
  add_tcp_pairs(trial, trial.shape.count(100), 0);
}

// The service never runs out of requests, so only the minimum run lets its worker's clients in.
void service(Trial& trial) {
  using Reply = hearth::Channel<bool>;
  const unsigned clients = trial.shape.count(1600);
  const auto requests = std::make_shared<hearth::Channel<Reply*>>(clients);
  const auto replies = std::make_shared<std::deque<Reply>>();
  trial.fibers.emplace_back([requests, replies, state = make_state(trial, trial.shape.state)] {
    while (const hearth::Result<Reply*> request = requests->recv()) {
      state->walk();
      (*request)->send(true);
    }
  });
  const Duration own_work = trial.shape.parameters.think.value_or(trial.shape.run);
  for (unsigned i = 0; i < clients; ++i) {
    trial.fibers.emplace_back([&trial, &client = trial.tally.add_client(),
                               &reply = replies->emplace_back(1), requests, own_work] {
      for (Instant sent = Clock::now(); requests->send(&reply) && reply.recv();) {
        client.answered(sent, Clock::now());
        trial.arithmetic.run(own_work);
        sent = Clock::now();
      }
    });
  }
}

}  // namespace

std::vector<Workload> live_workloads() {
  std::vector<Workload> workloads;
  for (const PlacementWorkload& placement : placement_workloads()) {
    workloads.push_back({placement.name, placement.description,
                         [&placement](Trial& trial) { add_handlers(trial, placement); }});
  }
  workloads.push_back({"mixed", "batch fibers with warm state beside TCP pairs", mixed});
  workloads.push_back({"service", "many clients of one service fiber", service});
  workloads.push_back({"tcp-rr", "one-byte requests and responses over loopback", tcp_rr});
  return workloads;
}

}  // namespace bench
