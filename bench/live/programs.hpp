// The programs, written once for every runtime in C++. A runtime `R` supplies:
//
//   sleep_until(time), yield(), maybe_yield()   false once the caller should stop
//   spawn(fn)                                   something with join(), which returns fn's value
//   Channel<T>{capacity}                        send(value), recv() and close(), as hearth's
//   Socket{descriptor, link}                    write_all(bytes); read(buffer), which is 0 on
//   failure
#pragma once

#include <algorithm>
#include <atomic>
#include <map>
#include <span>
#include <string_view>
#include <utility>

#include "live/stage.hpp"

namespace bench {

template <class R>
class Programs {
 public:
  static void prepare(Stage& stage) {
    const std::map<std::string_view, void (*)(Stage&)> all{
        {"handlers", handlers},
        {"tcp-rr", [](Stage& s) { pairs(s, Link::tcp, one_byte, s.job.state); }},
        {"udp-rr", [](Stage& s) { pairs(s, Link::udp, one_byte, s.job.state); }},
        {"tbench", [](Stage& s) { pairs(s, Link::tcp, file_server, s.job.state); }},
        {"staged", staged},
        {"mixed", mixed},
        {"service", service},
        {"hackbench", hackbench_on_channels},
        {"hackbench-pipes", [](Stage& s) { hackbench_on(s, Link::pipe); }},
        {"hackbench-sockets", [](Stage& s) { hackbench_on(s, Link::unix_socket); }},
        {"schbench", schbench},
        {"producer-consumer", producer_consumer},
        {"stream", stream},
        {"build", build},
        {"yield", yield},
        {"ping-pong", ping_pong},
        {"spawn", spawn},
        {"skynet", skynet},
        {"sleep", sleep},
        {"parked", parked}};
    all.at(stage.job.program)(stage);
  }

 private:
  template <class T>
  using Channel = R::template Channel<T>;
  using Socket = R::Socket;
  using Signal = Channel<bool>;

  static constexpr unsigned batch = 256;  // of operations too quick to time one by one

  // When a client's next request is due: at once, or in an open loop on a schedule of its own.
  class Pace {
   public:
    explicit Pace(Stage& stage) : interval_{stage.job.interval}, random_{stage.next_seed()} {}

    [[nodiscard]] bool is_open_loop() const noexcept { return interval_ != Duration::zero(); }

    bool wait(Instant now) {
      due = is_open_loop() && due != Instant{} ? due + random_.exponential(interval_) : now;
      return due <= now || R::sleep_until(due);
    }

    Instant due{};

   private:
    Duration interval_;
    Random random_;
  };

  // Calls `step` for ever, or until it fails, and counts each as `operations`.
  template <class Step>
  static void add_loop(Stage& stage, unsigned party, Client& client, unsigned operations,
                       Step step) {
    stage.add(party, [&client, operations, step]() mutable {
      for (Instant began = Clock::now(); step();) {
        const Instant now = Clock::now();
        client.answered(std::exchange(began, now), now, operations);
      }
    });
  }

  // Makes each `call` when it is due, and then computes for the job's `work`.
  template <class Call>
  static void add_caller(Stage& stage, unsigned party, Call call) {
    stage.add(party,
              [&stage, &client = stage.tally.add_client(), pace = Pace{stage}, call]() mutable {
                for (Instant now = Clock::now(); pace.wait(now) && call();) {
                  client.answered(pace.due, now = Clock::now());
                  if (stage.job.work == Duration::zero()) continue;
                  stage.arithmetic.run(stage.job.work);
                  now = Clock::now();
                }
              });
  }

  // A request waits for one back end after another, and only then walks its state.
  static void staged(Stage& stage) {
    static constexpr int waits = 4;
    for (unsigned i = 0; i < stage.job.count; ++i) {
      add_loop(stage, i, stage.tally.add_client(), 1,
               [&stage, &state = stage.make_state(stage.job.state),
                random = Random{stage.next_seed()}]() mutable {
                 for (int wait = 0; wait < waits; ++wait) {
                   if (!R::sleep_until(Clock::now() + random.exponential(stage.job.work / waits)))
                     return false;
                 }
                 return state.walk(), true;
               });
    }
  }

  static void handlers(Stage& stage) {
    unsigned party = 0;
    for (const Handler& handler : stage.job.handlers) {
      Client& client = handler.is_client ? stage.tally.add_client() : stage.tally.add_background();
      stage.add(party++, [&, &state = stage.make_state(handler.state), pace = Pace{stage},
                          requests = Requests{handler, stage.next_seed()}]() mutable {
        const bool is_paced = handler.is_client && pace.is_open_loop();
        pace.due = Clock::now();
        for (bool goes_on = true; goes_on;) {
          const Request request = requests.next();
          if (request.walks) state.walk();
          stage.arithmetic.run(request.compute);
          const Instant done = Clock::now();
          client.answered(pace.due, done);
          goes_on = is_paced ? pace.wait(done) && R::maybe_yield()
                             : R::sleep_until(pace.due = done + request.think);
        }
      });
    }
  }

  // --- Over sockets ---

  struct Exchange {
    std::size_t request;
    std::size_t response;
  };

  static constexpr std::size_t transfer = 16384;
  static constexpr std::array<Exchange, 2> one_byte{{{1, 1}, {1, 1}}};
  static constexpr std::array<Exchange, 2> file_server{{{59, 59 + transfer}, {59 + transfer, 55}}};

  static bool take(Socket& socket, std::span<std::byte> buffer, std::size_t size) {
    for (std::size_t count = 0; size > 0; size -= std::min(size, count)) {
      count = socket.read(buffer);
      if (count == 0) return false;
    }
    return true;
  }

  // The two ends take the `exchanges` in turn. The server walks its state for each.
  static void pairs(Stage& stage, Link link, std::array<Exchange, 2> exchanges,
                    std::size_t state_bytes) {
    const std::vector<std::byte> room(exchanges[0].response + 63);
    for (unsigned i = 0; i < stage.job.count; ++i) {
      const std::array<int, 2> ends = open_link(link);
      auto& near = stage.make<Socket>(ends[0], link);
      auto& far = stage.make<Socket>(ends[1], link);
      add_caller(stage, i, [&near, exchanges, buffer = room, turn = 0U]() mutable {
        const Exchange& exchange = exchanges[turn++ % 2];
        return near.write_all(std::span{buffer}.first(exchange.request)) &&
               take(near, buffer, exchange.response);
      });
      stage.add(i,
                [&far, &state = stage.make_state(state_bytes), exchanges, buffer = room]() mutable {
                  for (unsigned turn = 0; take(far, buffer, exchanges[turn % 2].request); ++turn) {
                    state.walk();
                    if (!far.write_all(std::span{buffer}.first(exchanges[turn % 2].response)))
                      break;
                  }
                });
    }
  }

  static void mixed(Stage& stage) {
    for (unsigned i = 0; i < stage.job.hogs; ++i) {
      add_loop(stage, i, stage.tally.add_background(), 1,
               [&state = stage.make_state(stage.job.state)] {
                 state.walk();
                 return R::maybe_yield();
               });
    }
    pairs(stage, Link::tcp, one_byte, 0);
  }

  // --- hackbench: each of a group's senders writes to each of its receivers in turn ---

  struct Message {
    Instant sent;
    std::array<char, 92> filler{};
  };

  template <class Make, class Send, class Receive>
  static void hackbench(Stage& stage, Make make, Send send, Receive receive) {
    constexpr unsigned side = 20;
    for (unsigned group = 0; group < stage.job.count; ++group) {
      std::vector<decltype(make().second)> outlets;
      for (unsigned i = 0; i < side; ++i) {
        const auto [inlet, outlet] = make();
        outlets.push_back(outlet);
        stage.add(i, [&client = stage.tally.add_client(), from = inlet, receive] {
          for (Message message; receive(*from, message);)
            client.answered(message.sent, Clock::now());
        });
      }
      for (unsigned i = 0; i < side; ++i) {
        stage.add(i, [outlets, send] {
          for (unsigned to = 0; send(*outlets[to % side], Message{Clock::now()});) ++to;
        });
      }
    }
  }

  static void hackbench_on_channels(Stage& stage) {
    using Wire = Channel<Message>;
    hackbench(
        stage,
        [&] {
          Wire* wire = &stage.make<Wire>(64U);
          return std::pair{wire, wire};
        },
        [](Wire& wire, const Message& message) { return static_cast<bool>(wire.send(message)); },
        [](Wire& wire, Message& message) {
          const auto received = wire.recv();
          if (received) message = *received;
          return static_cast<bool>(received);
        });
  }

  static void hackbench_on(Stage& stage, Link link) {
    constexpr std::size_t size = 100;
    hackbench(
        stage,
        [&] {
          const std::array<int, 2> ends = open_link(link);
          return std::pair{&stage.make<Socket>(ends[0], link), &stage.make<Socket>(ends[1], link)};
        },
        [](Socket& socket, const Message& message) {
          return socket.write_all(std::as_bytes(std::span{&message, 1}).first(size));
        },
        [](Socket& socket, Message& message) {
          auto rest = std::as_writable_bytes(std::span{&message, 1}).first(size);
          for (std::size_t count = 1; count != 0 && !rest.empty(); rest = rest.subspan(count)) {
            count = socket.read(rest);
          }
          return rest.empty();
        });
  }

  // --- Over channels ---

  // The service never runs out of requests, so only the minimum run lets its worker's clients in.
  static void service(Stage& stage) {
    auto& requests = stage.make<Channel<Signal*>>(stage.job.count);
    stage.add(0, [&requests, &state = stage.make_state(stage.job.state)] {
      while (const auto reply = requests.recv()) {
        state.walk();
        (*reply)->send(true);
      }
    });
    for (unsigned i = 0; i < stage.job.count; ++i) {
      add_caller(stage, i + 1, [&requests, &reply = stage.make<Signal>(1U)] {
        return requests.send(&reply) && reply.recv();
      });
    }
  }

  // A request runs from the messenger's wakeup to the end of the work. The wakeup alone is timed
  // too.
  static void schbench(Stage& stage) {
    auto& idle = stage.make<Channel<Channel<Instant>*>>(stage.job.count);
    stage.add(0, [&idle] {
      while (const auto worker = idle.recv()) (*worker)->send(Clock::now());
    });
    for (unsigned i = 0; i < stage.job.count; ++i) {
      stage.add(i, [&, &client = stage.tally.add_client(), &wakeups = stage.tally.add_wakeups(),
                    &wake = stage.make<Channel<Instant>>(1U),
                    &matrices = stage.make<Arrays>(stage.job.state)] {
        while (idle.send(&wake)) {
          const auto woken = wake.recv();
          const Instant now = Clock::now();
          if (!woken || !R::sleep_until(now + stage.job.work)) break;
          wakeups.answered(*woken, now);
          matrices.multiply();
          client.answered(*woken, Clock::now());
        }
      });
    }
  }

  static void producer_consumer(Stage& stage) {
    for (unsigned i = 0; i < stage.job.count; ++i) {
      WorkingSet& lines = stage.make_state(stage.job.state);
      auto& full = stage.make<Signal>(1U);
      auto& empty = stage.make<Signal>(1U);
      add_loop(stage, i, stage.tally.add_client(), 1, [&] {
        stage.arithmetic.run(stage.job.work);
        lines.walk();
        return full.send(true) && empty.recv();
      });
      stage.add(i, [&] {
        for (; full.recv(); empty.send(true)) lines.read();
      });
    }
  }

  // --- Computing in pieces, with a short sleep now and then, as at a barrier ---

  template <class Piece>
  static void add_stepwise(Stage& stage, unsigned party, Piece piece) {
    add_loop(stage, party, stage.tally.add_client(), 1, [piece, done = 0U]() mutable {
      piece();
      return ++done % 20 == 0 ? R::sleep_until(Clock::now() + std::chrono::microseconds{20})
                              : R::maybe_yield();
    });
  }

  static void stream(Stage& stage) {
    for (unsigned i = 0; i < stage.job.count; ++i) {
      add_stepwise(stage, i, [&arrays = stage.make<Arrays>(stage.job.state)] { arrays.stream(); });
    }
  }

  static void build(Stage& stage) {
    for (unsigned i = 0; i < stage.job.count; ++i) {
      add_stepwise(stage, i, [&stage, &state = stage.make_state(stage.job.state)] {
        state.walk();
        stage.arithmetic.run(stage.job.work);
      });
    }
  }

  // --- The runtime's own operations ---

  template <class Operation>
  static void add_batches(Stage& stage, unsigned party, Operation operation) {
    add_loop(stage, party, stage.tally.add_client(), batch, [operation] {
      for (unsigned i = 0; i < batch; ++i) operation();
      return R::maybe_yield();
    });
  }

  static void yield(Stage& stage) {
    for (unsigned i = 0; i < stage.job.count; ++i) add_batches(stage, i, [] { R::yield(); });
  }

  static void ping_pong(Stage& stage) {
    for (unsigned i = 0; i < stage.job.count; ++i) {
      auto& ping = stage.make<Channel<std::int64_t>>(1U);
      auto& pong = stage.make<Channel<std::int64_t>>(1U);
      add_batches(stage, i, [&] { return ping.send(1) && pong.recv(); });
      stage.add(i, [&] {
        while (const auto number = ping.recv()) pong.send(*number);
      });
    }
  }

  static void spawn(Stage& stage) {
    const auto spawn_one = [] { return R::spawn([] {}); };
    const unsigned at_once = stage.job.count;
    const unsigned repeats = std::max(1U, batch / at_once);
    auto& tasks = stage.make<std::vector<decltype(spawn_one())>>();
    add_loop(stage, 0, stage.tally.add_client(), repeats * at_once, [=, &tasks] {
      for (unsigned repeat = 0; repeat < repeats; ++repeat) {
        for (unsigned i = 0; i < at_once; ++i) tasks.push_back(spawn_one());
        for (auto& task : tasks) task.join();
        tasks.clear();
      }
      return R::maybe_yield();
    });
  }

  static std::uint64_t sum_of(std::uint64_t first, std::uint64_t size) {
    if (size <= 1) return first * size;
    const auto child = [&](std::uint64_t i) {
      const std::uint64_t from = size * i / 10;
      return R::spawn(
          [at = first + from, n = (size * (i + 1) / 10) - from] { return sum_of(at, n); });
    };
    std::array children{child(0), child(1), child(2), child(3), child(4),
                        child(5), child(6), child(7), child(8), child(9)};
    std::uint64_t sum = 0;
    for (auto& task : children) sum += task.join();
    return sum;
  }

  static void skynet(Stage& stage) {
    stage.once = [leaves = std::uint64_t{stage.job.count}] {
      return time_once(leaves, [&] {
        if (sum_of(0, leaves) != leaves * (leaves - 1) / 2) throw std::runtime_error{"a wrong sum"};
      });
    };
  }

  static void sleep(Stage& stage) {
    for (unsigned i = 0; i < stage.job.count; ++i) {
      stage.add(i, [&client = stage.tally.add_client(), length = stage.job.work] {
        for (Instant due; R::sleep_until(due = Clock::now() + length);) {
          client.answered(due, Clock::now());
        }
      });
    }
  }

  static void parked(Stage& stage) {
    stage.once = [count = stage.job.count] {
      Signal gate{1};
      std::atomic<unsigned> arrived{0};
      const auto spawn_one = [&] {
        return R::spawn([&] {
          ++arrived;
          gate.recv();
        });
      };
      std::vector<decltype(spawn_one())> tasks;
      tasks.reserve(count);
      const double before = resident_bytes();
      Figures figures = time_once(count, [&] {
        while (tasks.size() < count) tasks.push_back(spawn_one());
        while (arrived < count) R::sleep_until(Clock::now() + std::chrono::milliseconds{1});
      });
      figures.bytes_per_task = (resident_bytes() - before) / count;
      gate.close();
      for (auto& task : tasks) task.join();
      return figures;
    };
  }
};

}  // namespace bench
