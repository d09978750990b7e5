// The programs, written once for every runtime in C++. A runtime `R` supplies:
//
//   sleep_until(time), maybe_yield()   false once the caller should stop
//   adopt(socket)                      read(buffer) and write_all(bytes), as hearth's
#pragma once

#include <algorithm>
#include <span>
#include <utility>

#include "live/stage.hpp"

namespace bench {

template <class R>
class Programs {
 public:
  static void prepare(Stage& stage) {
    if (stage.job.name == "tcp-rr") return pairs(stage, stage.job.state);
    stage.job.name == "mixed" ? mixed(stage) : handlers(stage);
  }

 private:
  using Socket = decltype(R::adopt(0));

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
      stage.add(
          i, [&client = stage.tally.add_background(), &state = stage.make_state(stage.job.state)] {
            for (Instant began = Clock::now();;) {
              state.walk();
              if (!R::maybe_yield()) return;
              const Instant now = Clock::now();
              client.answered(std::exchange(began, now), now);
            }
          });
    }
    pairs(stage, 0);
  }
};

}  // namespace bench
