// The programs, written once for every runtime in C++. A runtime `R` supplies:
//
//   sleep_until(time), yield(), maybe_yield()   false once the caller should stop
//   spawn(fn)                                   something with join()
//   Channel<T>{capacity}                        send(value) and recv(), as hearth's
//   adopt(socket)                               read(buffer) and write_all(bytes), as hearth's
#pragma once

#include <algorithm>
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
        {"tcp-rr", [](Stage& s) { pairs(s, s.job.state); }},
        {"staged", staged},
        {"mixed", mixed},
        {"yield", yield},
        {"ping-pong", ping_pong},
        {"spawn", spawn},
        {"idle", idle}};
    stage.job.handlers.empty() ? all.at(stage.job.name)(stage) : handlers(stage);
  }

 private:
  template <class T>
  using Channel = R::template Channel<T>;
  using Socket = decltype(R::adopt(0));

  static constexpr unsigned batch = 256;  // of operations too quick to time one by one

  // When a client's next request is due: at once, or in an open loop on a schedule of its own.
  class Pace {
   public:
    explicit Pace(Stage& stage) : random_{stage.next_seed()} {
      if (const std::optional<double> rate = stage.job.shape.parameters.rate)
        interval_ = std::max(Duration{1}, from_nanos(1e9 * stage.job.count / *rate));
    }

    [[nodiscard]] bool is_open_loop() const noexcept { return interval_ != Duration::zero(); }

    bool wait(Instant now) {
      due = is_open_loop() && due != Instant{} ? due + random_.exponential(interval_) : now;
      return due <= now || R::sleep_until(due);
    }

    Instant due{};

   private:
    Duration interval_{};  // between its requests, on average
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

  // The server walks its state for each byte that it echoes. After each answer, the client computes
  // for the job's `work`.
  static void pairs(Stage& stage, std::size_t state_bytes) {
    using Room = std::array<std::byte, 64>;
    for (unsigned i = 0; i < stage.job.count; ++i) {
      const std::array<int, 2> ends = open_link(Link::tcp);
      stage.add(i,
                [&stage, &near = stage.make<Socket>(R::adopt(ends[0])),
                 &client = stage.tally.add_client(), pace = Pace{stage}, room = Room{}]() mutable {
                  for (Instant now = Clock::now(); pace.wait(now) &&
                                                   near.write_all(std::span{room}.first(1)) &&
                                                   near.read(room).value_or(0) != 0;) {
                    client.answered(pace.due, now = Clock::now());
                    if (stage.job.work == Duration::zero()) continue;
                    stage.arithmetic.run(stage.job.work);
                    now = Clock::now();
                  }
                });
      stage.add(i, [&far = stage.make<Socket>(R::adopt(ends[1])),
                    &state = stage.make_state(state_bytes)] {
        for (Room room{}; far.read(room).value_or(0) != 0;) {
          state.walk();
          if (!far.write_all(std::span{room}.first(1))) break;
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
    pairs(stage, 0);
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

  static void idle(Stage& stage) {
    for (unsigned i = 0; i < stage.job.count; ++i)
      stage.add(i, [] { R::sleep_until(Clock::now() + std::chrono::hours{2}); });
  }
};

}  // namespace bench
