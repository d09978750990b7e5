// A worker is stuck, and what it holds must run elsewhere. Each stuck fiber is released only by the
// fiber under test, so a failure is a hang, and no test depends on a time.
#include <sys/wait.h>

#include <vector>

#include "support/live.hpp"
#include "support/sockets.hpp"

namespace hearth::test {
namespace {

class Takeover : public WorkersAlone {
 protected:
  // Runs `wait` on a fiber, then gets that fiber's worker stuck until `wait` has returned. `then`
  // runs on the stuck fiber first. Repeats under every policy that migrates.
  template <class Wait, class Then>
  void with_stuck_worker(Wait wait, Then then) {
    for (const char* policy :
         {"default", "default,reservation=strict", "reserve-only", "previous-first", "any-idle"}) {
      runtime().set_policy(Policy::parse(policy));
      for (int i = 0; i < 8; ++i) {
        if (i % 2 == 0) std::this_thread::sleep_for(3ms);  // so that even the watcher has parked
        EXPECT_TRUE(run([&] {
          std::atomic<bool> released = false;
          Task<unsigned> hog = spawn({.worker = this_fiber::worker()}, [&] {
            then();
            hold_until(released);
            return this_fiber::worker();
          });
          const bool succeeded = wait();
          released = true;
          hog.join();
          return succeeded;
        })) << policy;
      }
    }
  }
};

INSTANTIATE_TEST_SUITE_P(, Takeover, on_workers(2U, 3U, 8U), testing::PrintToStringParamName());

TEST_P(Takeover, AnIdleWorkerRunsAFiberWhoseWakerKeepsComputing) {
  Channel<int> channel{1};
  with_stuck_worker([&] { return channel.recv().has_value(); }, [&] { channel.send(1); });
}

TEST_P(Takeover, AnIdleWorkerRunsAFiberThatYielded) {
  with_stuck_worker([] { return this_fiber::yield(), true; }, [] {});
}

TEST_P(Takeover, AnIdleWorkerFiresItsTimers) {
  with_stuck_worker([] { return this_fiber::sleep_for(500us).has_value(); }, [] {});
}

TEST_P(Takeover, AnIdleWorkerSubmitsAndFinishesItsIo) {
  Connection connection;
  with_stuck_worker([&] { return read_text(connection.far) == "x"; },
                    [&] { std::jthread{[&] { connection.near.write_all(bytes("x")); }}; });
}

// After a short read, the next waits without first trying.
TEST_P(Takeover, AnIdleWorkerFinishesAReadThatIsHeldBehindLongRuns) {
  for (int round = 0; round < 20; ++round) {
    Connection connection;
    run([&] {
      connection.near.write_all(bytes("a")).value();
      EXPECT_EQ(read_text(connection.far), "a");
      for (int i = 0; i < 16; ++i) compute_for(30us), this_fiber::yield();
      std::atomic<bool> released = false;
      const Task<void> hog = spawn({.worker = this_fiber::worker()}, [&] {
        std::jthread{[&] { connection.near.write_all(bytes("b")); }}.join();
        hold_until(released);
      });
      EXPECT_EQ(read_text(connection.far), "b");
      released = true;
    });
  }
}

TEST_P(Takeover, AnIdleWorkerTimesOutItsIo) {
  Connection connection;
  with_stuck_worker(
      [&] {
        const Deadline limit{500us};
        return read_text(connection.far).error() == std::errc::timed_out;
      },
      [] {});
}

TEST_P(Takeover, AnIdleWorkerRunsWhatAThreadSentToIt) {
  Channel<int> channel{1};
  with_stuck_worker([&] { return channel.recv().has_value(); },
                    [&] { std::jthread{[&] { channel.send(1); }}; });
}

TEST_P(Takeover, IdleWorkersRunWhatItSpawned) {
  for (const int count : {1, 2, 1000}) {
    std::atomic<int> ran = 0;
    run([&] {
      Scope scope;
      for (int i = 0; i < 100; ++i) scope.spawn({.worker = this_fiber::worker()}, [] {});
      for (int i = 0; i < count; ++i) scope.spawn([&] { ++ran; });
      hold_until([&] { return ran == count; });
    });
    EXPECT_EQ(ran, count);
  }
}

TEST_P(Takeover, EveryWorkerButOneCanBeStuck) {
  const unsigned workers = GetParam().workers;
  std::atomic<unsigned> started = 0;
  const std::function<void()> relay = [&] {
    Scope scope;
    if (++started < workers) scope.spawn(relay);
    hold_until([&] { return started == workers; });
  };
  std::this_thread::sleep_for(3ms);
  run(relay);
  EXPECT_EQ(started, workers);
}

TEST_P(Takeover, BeginsWhenThePolicyChangesToOneThatSteals) {
  runtime().set_policy(Policy::parse("default,steal=off"));
  std::atomic<bool> ran = false;
  std::atomic<bool> stuck = false;
  Task<void> parent = runtime().spawn([&] {
    runtime().set_policy(runtime().policy());
    const Task<void> child = spawn([&] { ran = true; });
    stuck = true;
    hold_until(ran);
  });
  hold_until(stuck);
  runtime().set_policy({});
  parent.join();
  EXPECT_TRUE(ran);
}

TEST(TakeoverFromAfar, BeginsWhenThePolicyChangesToOneThatSteals) {
  Runtime runtime{Options{.policy = Policy::parse("default,steal=off"),
                          .topology = "l3:2 core:1 pu:1",
                          .spare_threads = 0}};
  std::atomic<bool> stuck = false;
  std::atomic<bool> ran = false;
  Task<void> parent = runtime.spawn({.worker = 0}, [&] {
    const Task<void> sleeper = spawn([&] { ran = this_fiber::sleep_for(50ms).has_value(); });
    this_fiber::yield();
    stuck = true;
    hold_until(ran);
  });
  hold_until(stuck);
  runtime.set_policy({});
  parent.join();
  EXPECT_TRUE(ran);
}

using InTheKernel = WorkersAlone;
INSTANTIATE_TEST_SUITE_P(, InTheKernel, on_workers(2U), testing::PrintToStringParamName());

// vfork() holds its thread as a slow fsync would. The child ends once the reader has its byte.
TEST_P(InTheKernel, AnIdleWorkerServesTheSocketsOfOneInAnUninterruptibleCall) {
  if (sanitized() || emulated()) GTEST_SKIP() << "vfork() is a plain fork() here";
  Connection tcp;
  std::atomic<bool> has_read{false};
  run([&] {
    auto neighbour = spawn({.worker = this_fiber::worker()}, [&] {
      this_fiber::sleep_for(5ms);
      const int socket = tcp.near.native_handle();
      // NOLINTBEGIN(*vfork*,*Vfork*,*unsafe-functions)
      const pid_t child = ::vfork();
      if (child == 0) {
        ::send(socket, "x", 1, 0);
        while (!has_read) ::usleep(100);
        ::_exit(0);
      }
      // NOLINTEND(*vfork*,*Vfork*,*unsafe-functions)
      ::waitpid(child, nullptr, 0);
    });
    EXPECT_EQ(read_text(tcp.far), "x");
    has_read = true;
    neighbour.join();
  });
}

}  // namespace
}  // namespace hearth::test
