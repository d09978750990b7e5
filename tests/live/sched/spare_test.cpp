// Spare threads. Each stuck fiber is released only by the fiber under test, so a failure is a hang.
#include <gmock/gmock.h>
#include <unistd.h>

#include <filesystem>
#include <future>
#include <set>
#include <vector>

#include "support/live.hpp"
#include "support/sockets.hpp"

namespace hearth::test {
namespace {

using testing::HasSubstr;

class SpareThreads : public Live {
 protected:
  void SetUp() override {
    Live::SetUp();
    if (!IsSkipped()) allow(4);
  }

  void allow(unsigned spares, const char* policy = "default") {
    Options with = options();
    with.spare_threads = spares;
    with.policy = Policy::parse(policy);
    restart(with);
  }

  // Blocks the thread of every worker until it is destroyed.
  class AllStuck {
   public:
    explicit AllStuck(Runtime& runtime) : threads(runtime.workers()) {
      for (unsigned worker = 0; worker < runtime.workers(); ++worker) {
        hogs_.push_back(runtime.spawn({.worker = worker}, [this, worker] {
          threads[worker] = ::gettid();
          ++stuck_;
          hold_until(released_);
        }));
      }
      hold_until([&] { return stuck_ == threads.size(); });
    }
    AllStuck(const AllStuck&) = delete;
    AllStuck& operator=(const AllStuck&) = delete;
    ~AllStuck() { release(); }

    void release() { released_ = true; }

    std::vector<pid_t> threads;

   private:
    std::atomic<unsigned> stuck_ = 0;
    std::atomic<bool> released_ = false;
    std::vector<Task<void>> hogs_;
  };
};

INSTANTIATE_TEST_SUITE_P(, SpareThreads, on_workers(1U, 2U, 5U), testing::PrintToStringParamName());

TEST_P(SpareThreads, RunTheFibersTimersAndIoOfStuckWorkers) {
  Connection connection;
  Event gate;
  Task<bool> waiting = runtime().spawn([&] {
    return read_text(connection.far) == "x" && gate.wait() && this_fiber::sleep_for(1ms);
  });
  for (int round = 0; round < 3; ++round) {
    std::this_thread::sleep_for(3ms);
    const AllStuck stuck{runtime()};
    EXPECT_EQ(run([] { return this_fiber::sleep_for(100us), spawn([] { return 7; }).join(); }), 7);
    if (round != 1) continue;
    connection.near.write_all(bytes("x")).value();
    gate.set();
    EXPECT_TRUE(waiting.join());
  }
  EXPECT_GE(runtime().stats().spares_called, 1U);
  EXPECT_THAT(runtime().prometheus_text(),
              HasSubstr("hearth_fibers_finished_total{worker=\"spare\"}"));
}

TEST_P(SpareThreads, StandInForOneAnotherUpToTheLimit) {
  const unsigned most = GetParam().workers + 4;
  std::atomic<unsigned> started = 0;
  std::atomic<bool> released = false;
  std::vector<Task<void>> hogs;
  for (unsigned i = 0; i <= most; ++i)
    hogs.push_back(runtime().spawn([&] { ++started, hold_until(released); }));
  hold_until([&] { return started >= most; });
  std::this_thread::sleep_for(30ms);
  EXPECT_EQ(started, most);
  EXPECT_EQ(std::ranges::count(runtime().fibers(), FiberInfo::State::running, &FiberInfo::state),
            most);
  released = true;
}

TEST_P(SpareThreads, ThatAreNeverIdleStillServeTheStuckWorkers) {
  const AllStuck stuck{runtime()};
  for (const auto step : {this_fiber::yield, this_fiber::maybe_yield}) {
    std::atomic<unsigned> ran = 0;
    std::vector<Task<void>> busy;
    for (unsigned i = 1; i <= 12; ++i) {
      busy.push_back(runtime().spawn([&] {
        for (++ran; !this_fiber::cancelled();) step();
      }));
      hold_until([&] { return ran == i; });
    }
    EXPECT_EQ(ran, 12U);
  }
}

TEST_P(SpareThreads, ThatAreStuckAreServedByWorkersThatAreNeverIdle) {
  allow(1);
  AllStuck stuck{runtime()};
  std::atomic<bool> has_begun = false;
  std::atomic<bool> is_back = false;
  std::atomic<bool> ran = false;
  std::vector<Task<void>> busy;
  for (unsigned worker = 0; worker < GetParam().workers; ++worker) {
    busy.push_back(runtime().spawn({.worker = worker}, [&] {
      while (!ran) is_back = true, this_fiber::yield();
    }));
  }
  Task<void> on_spare = runtime().spawn([&] {
    has_begun = true;
    hold_until(is_back);
    const Task<void> stranded = spawn([&] { ran = true; });
    hold_until(ran);
  });
  hold_until(has_begun);
  stuck.release();
  on_spare.join();
  EXPECT_TRUE(ran);
}

TEST_P(SpareThreads, NeverRunAFiberThatIsPinnedToAWorker) {
  AllStuck stuck{runtime()};
  Task<pid_t> pinned = runtime().spawn({.worker = 0}, ::gettid);
  run([] { this_fiber::sleep_for(5ms); });
  stuck.release();
  EXPECT_EQ(pinned.join(), stuck.threads[0]);
}

TEST_P(SpareThreads, KeepAFiberThatPinsItselfThereEvenOnceTheyAreDismissed) {
  Connection connection;
  AllStuck stuck{runtime()};
  std::atomic<bool> is_pinned = false;
  Task<void> guarded = runtime().spawn([&] {
    const pid_t spare = ::gettid();
    const PinGuard guard;
    is_pinned = true;
    EXPECT_EQ(read_text(connection.far), "x");
    EXPECT_EQ(::gettid(), spare);
    this_fiber::sleep_for(5ms), this_fiber::yield();
    EXPECT_EQ(::gettid(), spare);
  });
  hold_until(is_pinned);
  stuck.release();
  std::this_thread::sleep_for(10ms);
  connection.near.write_all(bytes("x")).value();
  guarded.join();
}

TEST_P(SpareThreads, TakeNoDescriptors) {
  const auto open_descriptors = [] {
    return std::ranges::distance(std::filesystem::directory_iterator{"/proc/self/fd"});
  };
  const auto before = open_descriptors();
  const AllStuck stuck{runtime()};
  EXPECT_LE(run(open_descriptors), before + 1) << "the watchdog may have a file open";
}

TEST_P(SpareThreads, GiveTheirFibersBackAndGoToSleep) {
  Connection connection;
  AllStuck stuck{runtime()};
  const std::set<pid_t> workers{stuck.threads.begin(), stuck.threads.end()};
  const std::vector<std::function<void()>> steps{this_fiber::yield, this_fiber::maybe_yield,
                                                 [] { this_fiber::sleep_for(50us); },
                                                 [] { spawn([] {}).join(); }};
  std::atomic<unsigned> started = 0;
  std::vector<Task<void>> fibers;
  for (const auto& step : steps) {
    fibers.push_back(runtime().spawn([&] {
      for (++started; !workers.contains(::gettid());) step();
    }));
  }
  Task<bool> reader = runtime().spawn([&] { return ++started, read_text(connection.far) == "x"; });
  hold_until([&] { return started == steps.size() + 1; });
  stuck.release();
  for (Task<void>& fiber : fibers) fiber.join();
  std::uint64_t parks = 0;
  do {
    parks = runtime().stats().parks;
    std::this_thread::sleep_for(50ms);
  } while (runtime().stats().parks != parks);
  connection.near.write_all(bytes("x")).value();
  EXPECT_TRUE(reader.join());
}

TEST_P(SpareThreads, AreNotUsedIfTurnedOffOrByAPolicyThatDoesNotSteal) {
  for (const auto& [spares, policy] : {std::pair{0U, "default"}, std::pair{4U, "never-migrate"}}) {
    allow(spares, policy);
    std::atomic<bool> ran = false;
    AllStuck stuck{runtime()};
    const Task<void> other = runtime().spawn([&] { ran = true; });
    std::this_thread::sleep_for(30ms);
    EXPECT_FALSE(ran);
    EXPECT_EQ(runtime().stats().spares_called, 0U);
    stuck.release();
  }
}

TEST_P(SpareThreads, AreOnByDefaultUnlessOneWorkerWasAskedFor) {
  restart(options());
  if (GetParam().workers == 1) {
    EXPECT_THAT(runtime().describe(), testing::Not(HasSubstr("spare")));
    restart({.io = GetParam().io, .topology = "pu:1"});
  }
  std::promise<void> loaded;
  const std::shared_future<void> ready = loaded.get_future();
  std::atomic<unsigned> blocked = 0;
  const unsigned many = runtime().workers() + 40;
  std::vector<Task<void>> missed;
  for (unsigned i = 0; i < many; ++i)
    missed.push_back(runtime().spawn([&] { ++blocked, ready.wait(); }));
  run([&] {
    while (blocked != many) this_fiber::sleep_for(1ms);
    loaded.set_value();
  });
  EXPECT_GE(runtime().stats().spares_called, 41U);
}

TEST_P(SpareThreads, NeverShareAWorkersNumberWithAFiberThatIsUsingIt) {
  std::vector<std::atomic<int>> users(GetParam().workers);
  std::vector<Task<void>> fibers;
  for (unsigned i = 0; i < 4 * GetParam().workers; ++i) {
    fibers.push_back(runtime().spawn([&, i] {
      std::optional<PinGuard> guard;
      if (i % 2 == 0) guard.emplace();
      std::atomic<int>& own = users.at(this_fiber::worker());
      EXPECT_EQ(++own, 1);
      std::this_thread::sleep_for(30ms);
      --own;
    }));
  }
  for (Task<void>& fiber : fibers) fiber.join();
}

TEST_P(SpareThreads, TellAFiberANumberThoughEveryWorkerIsWaitingForThatFiber) {
  const AllStuck stuck{runtime()};
  EXPECT_LT(run(this_fiber::worker), GetParam().workers);
}

TEST_P(SpareThreads, ShowInATrace) {
  const AllStuck stuck{runtime()};
  runtime().start_trace(1U << 20U);
  run([] { this_fiber::sleep_for(100us); });
  EXPECT_THAT(runtime().stop_trace(), HasSubstr("\"spare 0\""));
}

}  // namespace
}  // namespace hearth::test
