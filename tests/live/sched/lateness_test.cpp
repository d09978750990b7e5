// How late a fiber runs is bounded by time. The clock is the test's, so a bound that is missed
// shows as a hang or as a count, never as a slow machine.
#include <functional>
#include <vector>

#include "support/frozen.hpp"
#include "support/sockets.hpp"

namespace hearth::test {
namespace {

namespace tuning = detail::tuning;

// Makes quick steps until the worker counts on many more before it reads the clock. The next step
// then takes 10 ms, and in real time lasts until the monitor has ticked.
void expect_timer_after_one_slow_step(void (*step)(), unsigned (*skips)(const detail::Remote&)) {
  Frozen runtime{{.workers = 1}};
  runtime->run([&] {
    for (int round = 0; round < 5; ++round) {
      bool fired = false;
      const Task<void> sleeper = spawn([&] { fired = this_fiber::sleep_for(1ms).has_value(); });
      this_fiber::yield();
      while (skips(runtime.remote(0)) < 10) step();
      runtime.advance(10ms);
      hold_until([&] { return skips(runtime.remote(0)) == 0; });
      step();
      EXPECT_TRUE(fired);
    }
  });
}

TEST(Lateness, ATimerFiresThoughCallsThatCouldGiveWayHaveGrownRare) {
  expect_timer_after_one_slow_step(this_fiber::maybe_yield, [](const detail::Remote& remote) {
    return remote.calls_until_read.get() - 1;
  });
}

TEST(Lateness, ATimerFiresThoughBriefRunsHaveGrownLong) {
  expect_timer_after_one_slow_step(
      this_fiber::yield, [](const detail::Remote& remote) { return remote.runs_to_skip.get(); });
}

constexpr auto each_of_the_crowd = 10us;

// Makes thousands of fibers runnable at once in the way that `flood` names. Returns how many of
// them run before a request is over that begins with that `event`, gives way, and has a child and a
// helper.
int run_before_a_request_ends(std::string_view flood, std::string_view event) {
  constexpr int crowd = 2000;
  Frozen runtime{{.workers = 1, .io = IoBackend::epoll}};
  Connection connection;
  Event from_thread;
  int ran = 0;
  const auto member = [&] {
    runtime.advance(each_of_the_crowd);
    if (++ran != 10) return;
    std::jthread{[&] { connection.near.write_all(bytes("x")), from_thread.set(); }}.join();
  };
  Channel<int> asked{0};
  Channel<int> answered{0};
  const auto request = [&] {
    if (event == "timer") this_fiber::sleep_for(10 * each_of_the_crowd).value();
    if (event == "socket") read_text(connection.far).value();
    if (event == "thread") from_thread.wait().value();
    runtime.advance(tuning::time_slice), this_fiber::maybe_yield();
    runtime.advance(tuning::time_slice / 2), spawn([] {}).join();
    runtime.advance(tuning::time_slice / 2), asked.send(0), answered.recv();
    return ran;
  };
  return runtime->run([&] {
    const Task<void> helper = spawn([&] { asked.recv(), answered.send(0); });
    Task<int> bystander = spawn(request);
    Event gate;
    Scope scope;
    for (int i = 0; i < crowd && flood != "spawn"; ++i) scope.spawn([&] { gate.wait(), member(); });
    this_fiber::yield();
    for (int i = 0; i < crowd && flood == "spawn"; ++i) scope.spawn(member);
    flood == "cancel" ? scope.cancel() : gate.set();
    scope.join();
    return bystander.join();
  });
}

TEST(Lateness, AnEventDoesNotWaitForTheWholeOfABacklog) {
  for (const std::string_view flood : {"cancel", "notify", "spawn"}) {
    for (const std::string_view event : {"timer", "socket", "thread"}) {
      const int ran = run_before_a_request_ends(flood, event);
      EXPECT_GE(ran, 10);
      EXPECT_LE(ran * each_of_the_crowd, tuning::tick + (8 * tuning::time_slice))
          << flood << ", " << event;
    }
  }
}

// Every worker but one is stuck, and a fiber with much to lose becomes runnable on the first. The
// clock then moves by what the promise allows and no more, and the idle worker must run the fiber.
class Promised : public testing::TestWithParam<const char*> {
 protected:
  // `wait` runs on the fiber, and `wake` on the one that then keeps its worker.
  static void check(const std::function<void()>& wait, const std::function<void()>& wake) {
    for (const char* policy : {"default", "default,reservation=strict", "previous-first"}) {
      for (unsigned idle = 1; idle < 4; ++idle) check(Policy::parse(policy), idle, wait, wake);
    }
  }

 private:
  static void check(const Policy& policy, unsigned idle, const std::function<void()>& wait,
                    const std::function<void()>& wake) {
    Frozen runtime{{.policy = policy, .topology = GetParam()}};
    std::atomic<unsigned> holding = 0;
    std::atomic<bool> frees_one = false;
    std::atomic<bool> ran = false;
    std::vector<Task<void>> others;
    for (unsigned worker = 1; worker < 4; ++worker) {
      others.push_back(runtime->spawn({.worker = worker}, [&, worker] {
        ++holding;
        hold_until(worker == idle ? frees_one : ran);
      }));
    }
    hold_until([&] { return holding == 3; });
    std::atomic<detail::Duration> patience{};
    Task<unsigned> waiter = runtime->spawn([&] {
      for (int run = 0; run < 8; ++run) runtime.advance(20us), this_fiber::yield();
      patience = tuning::move_weight * this_fiber::stats().move_cost;
      const Task<void> hog = spawn({.worker = 0}, [&] {
        wake();
        ++holding;
        hold_until(ran);
      });
      wait();
      const unsigned where = this_fiber::worker();
      ran = true;
      return where;
    });
    hold_until([&] { return holding == 4; });
    frees_one = true;
    hold_until([&] { return ran || runtime.remote(idle).gate.is_parked(); });
    const int farthest = tuning::move_quarters.back() / 4;
    runtime.advance(sleep + (farthest * (patience.load() + tuning::wake_parked)) +
                    tuning::watch_period);
    EXPECT_EQ(waiter.join(), idle);
  }

 public:
  static constexpr std::chrono::microseconds sleep{30};
};

INSTANTIATE_TEST_SUITE_P(, Promised,
                         testing::Values("l3:1 core:4 pu:1", "l3:2 core:1 pu:2",
                                         "pack:4 [numa] l3:1 core:1 pu:1"));

TEST_P(Promised, AFiberThatYieldedRunsInTime) {
  check(this_fiber::yield, [] {});
}

TEST_P(Promised, AFiberWhoseTimerIsDueRunsInTime) {
  check([] { this_fiber::sleep_for(sleep).value(); }, [] {});
}

TEST_P(Promised, AFiberThatAnotherWokeRunsInTime) {
  Channel<int> channel{1};
  check([&] { channel.recv().value(); }, [&] { channel.send(1); });
}

TEST_P(Promised, AFiberThatAThreadWokeRunsInTime) {
  Channel<int> channel{1};
  check([&] { channel.recv().value(); }, [&] { std::jthread{[&] { channel.send(1); }}; });
}

}  // namespace
}  // namespace hearth::test
