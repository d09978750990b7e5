#include <gmock/gmock.h>

#include <set>
#include <vector>

#include "support/live.hpp"
#include "support/sandbox.hpp"
#include "support/sockets.hpp"

namespace hearth::test {
namespace {

using testing::HasSubstr;

Options seeded(std::uint64_t seed) { return {.virtual_time = VirtualTime{.seed = seed}}; }

// Who did what, and when, in a program with many ties.
std::string history_of(std::uint64_t seed) {
  return Runtime{seeded(seed)}.run([] {
    const auto began = RuntimeClock::now();
    std::string history;
    std::array<Channel<int>, 2> channels{Channel<int>{2}, Channel<int>{2}};
    Mutex mutex;
    Connection tcp;
    const auto note = [&](int who) {
      const std::lock_guard lock{mutex};
      history +=
          std::to_string(who) + "@" + std::to_string((RuntimeClock::now() - began) / 1ns) + " ";
    };
    Scope scope;
    for (int who = 0; who < 6; ++who) {
      scope.spawn([&, who] {
        for (int i = 0; i < 300; ++i) {
          this_fiber::sleep_for((who % 3) * 1s);
          channels.at(who < 3 ? 0 : 1).send(who);
        }
      });
    }
    scope.spawn([&] {
      for (std::array<std::byte, 1> byte{}; tcp.far.read(byte).value() == 1;) note(-1);
    });
    for (int i = 0; i < 1800; ++i) {
      select(on_recv(channels[0], [&](Result<int> who) { note(*who); }),
             on_recv(channels[1], [&](Result<int> who) { note(*who); }))
          .value();
      if (i % 50 == 0) tcp.near.write_all(bytes("x")).value();
    }
    tcp.near.close();
    scope.join();
    return history;
  });
}

TEST(VirtualTimes, GiveOneOrderForEachSeed) {
  std::set<std::string> histories;
  for (std::uint64_t seed = 0; seed < 4; ++seed) {
    histories.insert(history_of(seed));
    EXPECT_EQ(histories.size(), seed + 1);
    EXPECT_TRUE(histories.contains(history_of(seed)));
  }
}

TEST(VirtualTimes, ReachEveryInterleavingOfTwoFibers) {
  std::set<std::string> orders;
  for (std::uint64_t seed = 0; seed < 300 && orders.size() < 6; ++seed) {
    orders.insert(Runtime{seeded(seed)}.run([] {
      std::string order;
      Mutex mutex;
      Scope scope;
      for (const char name : {'a', 'b'}) {
        scope.spawn([&, name] {
          for (int step = 0; step < 2; ++step) {
            const std::lock_guard lock{mutex};
            order += name;
          }
        });
      }
      scope.join();
      return order;
    }));
  }
  EXPECT_EQ(orders.size(), 6U);
}

TEST(VirtualTimes, ReachEveryOrderOfThreeFibers) {
  std::set<std::string> orders;
  for (std::uint64_t seed = 0; seed < 40; ++seed) {
    orders.insert(Runtime{seeded(seed)}.run([] {
      std::string order;
      Scope scope;
      for (const char name : {'a', 'b', 'c'}) scope.spawn([&, name] { order += name; });
      scope.join();
      return order;
    }));
  }
  EXPECT_EQ(orders.size(), 6U);
}

TEST(VirtualTimes, StandStillForSocketsAndBlockingCalls) {
  Runtime{seeded(1)}.run([] {
    this_fiber::sleep_for(24h);
    const auto began = RuntimeClock::now();
    const Deadline limit{10min};
    Connection tcp;
    const auto echo = spawn([&] { tcp.far.write_all(bytes(read_text(tcp.far).value_or(""))); });
    tcp.near.write_all(bytes("ping")).value();
    EXPECT_EQ(read_text(tcp.near).value(), "ping");
    const auto left = blocking([] {
      std::this_thread::sleep_for(5ms);
      return Deadline::time_left();
    });
    EXPECT_THAT(left.value(),
                testing::Optional(testing::AllOf(testing::Gt(8min), testing::Lt(10min))));
    EXPECT_EQ(RuntimeClock::now(), began);
    std::array<std::byte, 1> byte{};
    EXPECT_EQ(tcp.near.read(byte).error(), std::errc::timed_out);
    EXPECT_EQ(RuntimeClock::now() - began, 10min);
  });
}

TEST(VirtualTimes, GoOnForABlockingCallThatWaitsForATimer) {
  Runtime{seeded(1)}.run([] {
    Event rung;
    const auto ringer = spawn([&] {
      this_fiber::sleep_for(1ms);
      rung.set();
    });
    EXPECT_TRUE(blocking([&] { return rung.wait(); }));
  });
}

TEST(VirtualTimes, LetALoopOfAttemptsGiveWayUnderAnyPolicy) {
  Runtime runtime{seeded(1)};
  for (const std::string_view name : Policy::names()) {
    runtime.set_policy(Policy::parse(name));
    runtime.run([] {
      Channel<int> channel{1};
      const auto sender = spawn([&] { channel.send(1); });
      while (!channel.try_recv()) {
      }
      EXPECT_TRUE(this_fiber::sleep_for(forever));
    });
  }
}

TEST(VirtualTimes, TakeTheirSeedFromTheEnvironmentAndRefuseMoreWorkers) {
  in_own_process([] {
    // NOLINTBEGIN(concurrency-mt-unsafe)
    ::setenv("HEARTH_WORKERS", "4", 1);
    ::setenv("HEARTH_SEED", "12", 1);
    const auto describe = [] { return Runtime{Options{.virtual_time = VirtualTime{}}}.describe(); };
    EXPECT_THAT(describe(), testing::AllOf(HasSubstr("1 worker"), HasSubstr("seed 12")));
    ::setenv("HEARTH_SEED", "-1", 1);
    // NOLINTEND(concurrency-mt-unsafe)
    EXPECT_THAT(message_of<std::invalid_argument>(describe), HasSubstr("HEARTH_SEED"));
  });
  EXPECT_THROW((Runtime{Options{.workers = 2, .virtual_time = VirtualTime{}}}),
               std::invalid_argument);
}

TEST(VirtualTimes, ReportAClockThatRunsAway) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto tick = [] {
    for (Ticker ticker{24h}; ticker.wait();) {
    }
  };
  EXPECT_DEATH(Runtime{seeded(1)}.run(tick), "a century");
}

}  // namespace
}  // namespace hearth::test
