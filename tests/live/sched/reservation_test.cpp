// The reservation on three real workers, under a clock that only the test moves.
#include <memory>

#include "api/access.hpp"
#include "support/live.hpp"

namespace hearth::test {
namespace {

using detail::Instant;
using detail::RuntimeAccess;

class ControlledClock : public testing::Test {
 protected:
  // A fiber that reports where it is each time that the test wakes it.
  class Probe {
   public:
    Probe(ControlledClock& test, unsigned worker) : test_{test} {
      // With the others held, the only idle worker is the one to start on.
      const Hold first{test, (worker + 1) % 3};
      const Hold second{test, (worker + 2) % 3};
      task_ = test.runtime->spawn([this] {
        do {
          worker_ = this_fiber::worker();
          ++runs_;
        } while (wakeups_.recv());
      });
      hold_until([&] { return runs_ == 1 && test.is_parked(worker); });
    }

    void wake() { wakeups_.send(0); }
    [[nodiscard]] int runs() const { return runs_; }

    // Returns the worker that it ran on, once that has parked again.
    unsigned wake_and_settle() {
      const int before = runs_;
      wake();
      hold_until([&] { return runs_ > before && test_.is_parked(worker_); });
      return worker_;
    }

   private:
    ControlledClock& test_;
    Channel<int> wakeups_{0};
    std::atomic<unsigned> worker_ = 0;
    std::atomic<int> runs_ = 0;
    Task<void> task_;
  };

  // Keeps a worker busy.
  class Hold {
   public:
    Hold(ControlledClock& test, unsigned worker) : test_{test}, worker_{worker} {
      task_ = test.runtime->spawn({.worker = worker}, [this] {
        holding_ = true;
        hold_until(released_);
      });
      hold_until(holding_);
    }
    Hold(const Hold&) = delete;
    Hold& operator=(const Hold&) = delete;
    ~Hold() {
      released_ = true;
      task_ = {};
      hold_until([&] { return test_.is_parked(worker_); });
    }

   private:
    ControlledClock& test_;
    unsigned worker_;
    std::atomic<bool> holding_ = false;
    std::atomic<bool> released_ = false;
    Task<void> task_;
  };

  // Spinning waits for time to pass, which it never does here. Under `reserve-only`, nothing but
  // the reservation keeps a wakeup from the nearest idle worker.
  void start(const std::string& fields = "") {
    runtime = RuntimeAccess::with_clock(
        {.policy = Policy::parse("reserve-only,spin=off,steal=off" + fields),
         .topology = "l3:1 core:3 pu:1"},
        detail::Clock{&now});
    hold_until([&] { return is_parked(0) && is_parked(1) && is_parked(2); });
  }

  [[nodiscard]] bool is_parked(unsigned worker) const {
    const detail::Scheduler& scheduler = RuntimeAccess::scheduler(*runtime);
    const detail::Remote& remote = scheduler.remote(static_cast<detail::WorkerId>(worker));
    return (scheduler.shared.idle_set.idle({}) & detail::bit(worker)) != 0 &&
           remote.gate.is_parked();
  }

  void advance(std::chrono::nanoseconds span) { now = now.load() + span; }

  // Teaches the scheduler that this fiber sleeps for about 100 µs, and leaves a window open.
  void train(Probe& owner) {
    for (int i = 0; i < 30; ++i) {
      advance(100us);
      owner.wake_and_settle();
    }
  }

  [[nodiscard]] Stats::Reservations since(const Stats& before) const {
    return (runtime->stats() - before).reservations;
  }

  std::atomic<Instant> now = Instant{1s};
  std::unique_ptr<Runtime> runtime;
};

TEST_F(ControlledClock, AWakeupPassesOverAReservedWorkerUntilTheWindowIsOver) {
  start();
  // Both visitors last ran on worker 0, from which the search tries 1 before 2.
  Probe visitor{*this, 0};
  Probe same_visitor{*this, 0};
  Probe owner{*this, 1};
  train(owner);
  const Hold busy{*this, 0};
  const Stats before = runtime->stats();

  advance(20us);
  EXPECT_EQ(visitor.wake_and_settle(), 2U) << "it passes over the reserved worker";

  advance(20us);
  EXPECT_EQ(owner.wake_and_settle(), 1U) << "the owner returns to it";
  EXPECT_EQ(since(before).honoured, 1U);
  EXPECT_EQ(since(before).made, 1U);

  advance(200us);
  EXPECT_EQ(same_visitor.wake_and_settle(), 1U) << "with the window over, the wakeup takes it";
  EXPECT_EQ(since(before).expired, 1U);
  EXPECT_EQ(since(before).overridden, 0U);
  EXPECT_EQ((runtime->stats() - before).decisions.searched, 2U);
}

TEST_F(ControlledClock, ASoftReservationYieldsWhenNothingElseIsIdle) {
  start();
  Probe visitor{*this, 0};
  Probe owner{*this, 1};
  train(owner);
  const Hold first{*this, 0};
  const Hold second{*this, 2};
  const Stats before = runtime->stats();
  EXPECT_EQ(visitor.wake_and_settle(), 1U);
  EXPECT_EQ(since(before).overridden, 1U);
  EXPECT_EQ((runtime->stats() - before).decisions.took_reserved, 1U);
}

TEST_F(ControlledClock, AStrictReservationIsNeverTaken) {
  start(",reservation=strict");
  Probe visitor{*this, 0};
  Probe owner{*this, 1};
  train(owner);
  const Hold second{*this, 2};
  const Stats before = runtime->stats();
  {
    const Hold first{*this, 0};
    visitor.wake();
    EXPECT_EQ((runtime->stats() - before).decisions.queued, 1U);
    EXPECT_EQ(owner.wake_and_settle(), 1U);
    EXPECT_EQ(visitor.runs(), 1);
  }
  hold_until([&] { return visitor.runs() == 2; });
  EXPECT_EQ(since(before).overridden, 0U);
}

}  // namespace
}  // namespace hearth::test
