// Calls of blocking() that wait for each other.
#include <cfenv>
#include <future>
#include <vector>

#include "support/live.hpp"

namespace hearth::test {
namespace {

template <class Call>
void many_at_once(Runtime& runtime, int count, Call call) {
  runtime.run([&] {
    Scope scope;
    for (int i = 0; i < count; ++i) scope.spawn([&] { blocking(call).value(); });
    scope.join();
  });
}

// The greatest number of calls at once.
class Tally {
 public:
  template <class Call>
  void during(Call call) {
    const int now = ++inside_;
    for (int seen = most_; seen < now && !most_.compare_exchange_weak(seen, now);) {
    }
    call();
    --inside_;
  }

  [[nodiscard]] int most() const { return most_; }

 private:
  std::atomic<int> inside_ = 0;
  std::atomic<int> most_ = 0;
};

TEST(NestedBlocking, ACallThatWaitsLendsItsPlaceToTheFibersThatItStarted) {
  Runtime runtime{{.workers = 2, .blocking_threads = 2}};
  std::atomic<int> innermost = 0;
  const std::function<void(int)> nest = [&](int depth) {
    if (depth == 0) return static_cast<void>(++innermost);
    many_at_once(runtime, 3, [&] { nest(depth - 1); });
  };
  many_at_once(runtime, 200, [&] { nest(3); });
  EXPECT_EQ(innermost, 200 * 27);
}

TEST(NestedBlocking, AWaitThatHearthCannotSeeIsNoDeadlock) {
  Runtime runtime{{.workers = 2}};
  std::atomic<int> answers = 0;
  many_at_once(runtime, 80, [&] {
    hold_until([&] { return runtime.blocking_stats().running >= 64 || answers != 0; });
    std::promise<int> answer;
    const auto task = runtime.spawn([&] { answer.set_value(blocking([] { return 1; }).value()); });
    answers += answer.get_future().get();
  });
  EXPECT_EQ(answers, 80);
}

TEST(NestedBlocking, ACallThatStartsItsSuccessorAndWorksOnKeepsToTheLimit) {
  Runtime runtime{{.workers = 2, .blocking_threads = 2}};
  Tally tally;
  WaitGroup left{100};
  const std::function<void(int)> start = [&](int more) {
    const auto work = [&, more] {
      if (more != 0) start(more - 1);
      std::this_thread::sleep_for(300us);
    };
    runtime.spawn([&, work] { blocking([&] { tally.during(work); }).value(), left.done(); })
        .detach();
  };
  start(99);
  left.wait().value();
  EXPECT_LE(tally.most(), 2);
}

TEST(NestedBlocking, UnderTheDefaultLimitACallThatWaitsFreesItsPlaceForAnyOther) {
  Runtime runtime{{.workers = 2}};
  WaitGroup absent{100};
  Channel<Promise<int>> requests{unbounded};
  const auto service = runtime.spawn([&] {
    while (const auto request = requests.recv())
      request->set_value(blocking([] { return 1; }).value());
  });
  std::atomic<int> answers = 0;
  many_at_once(runtime, 100, [&] {
    absent.done();
    absent.wait().value();
    const Promise<int> promise;
    requests.send(promise).value();
    answers += promise.get_future().get().value();
  });
  EXPECT_EQ(answers, 100);
}

TEST(NestedBlocking, AChosenLimitHoldsHoweverLongItsCallsWait) {
  Runtime runtime{{.workers = 1, .blocking_threads = 1}};
  Event gate;
  const auto waiter = runtime.spawn([&] { blocking([&] { gate.wait(); }).value(); });
  hold_until([&] { return runtime.blocking_stats().running == 1; });
  runtime.run([] {
    const Deadline limit{700ms};
    EXPECT_EQ(blocking([] {}).error(), std::errc::timed_out);
  });
  gate.set();
}

TEST(NestedBlocking, ALenderGoesOnOnlyWhenItHasAPlaceAgain) {
  Runtime runtime{{.workers = 1, .blocking_threads = 1}};
  Event has_begun;
  std::atomic<bool> has_ended = false;
  many_at_once(runtime, 1, [&] {
    const auto borrow = [&] {
      has_begun.set();
      std::this_thread::sleep_for(20ms);
      has_ended = true;
    };
    const auto borrower = runtime.spawn([&] { blocking(borrow).value(); });
    has_begun.wait().value();
    EXPECT_TRUE(has_ended);
  });
}

TEST(NestedBlocking, ALenderAndItsBorrowerMayWaitForEachOtherInTurn) {
  Runtime runtime{{.workers = 1, .blocking_threads = 1}};
  Tally tally;
  Channel<int> numbers{0};
  const auto work = [&] { tally.during([] { std::this_thread::sleep_for(100us); }); };
  const auto produce = [&] {
    for (int i = 0; i < 20; ++i) numbers.send(i).value(), work();
    numbers.close();
  };
  many_at_once(runtime, 1, [&] {
    const auto producer = runtime.spawn([&] { blocking(produce).value(); });
    while (numbers.recv()) work();
  });
  EXPECT_EQ(tally.most(), 1);
}

TEST(NestedBlocking, ACallLendsToADescendantWhoseNearerAncestorHasEnded) {
  Runtime runtime{{.workers = 1, .blocking_threads = 1}};
  const auto start = [&](auto work) { return runtime.spawn([work] { return blocking(work); }); };
  many_at_once(runtime, 1, [&] {
    Task<Result<int>> grandchild;
    start([&] { grandchild = start([] { return 7; }); }).join().value();
    EXPECT_EQ(grandchild.join(), 7);
  });
}

TEST(NestedBlocking, APoolOfOneLendsNothingWhileItsCallWaitsForIo) {
  Runtime runtime{{.workers = 1, .blocking_threads = 1}};
  TcpListener silent = TcpListener::bind("127.0.0.1:0").value();
  std::atomic<bool> has_run = false;
  Task<void> descendant;
  many_at_once(runtime, 1, [&] {
    descendant = runtime.spawn([&] { blocking([&] { has_run = true; }).value(); });
    hold_until([&] { return runtime.blocking_stats().queued == 1; });
    const Deadline limit{50ms};
    EXPECT_FALSE(silent.accept());
    EXPECT_FALSE(has_run);
  });
  descendant.join();
}

TEST(BlockingCalls, HaveTheirCallersFiberLocalsAndLeaveNoneOnTheThread) {
  Runtime runtime{{.workers = 1, .blocking_threads = 1}};
  FiberLocal<int> user;
  runtime.run([&] {
    *user = 1;
    EXPECT_EQ(blocking([&] { return std::exchange(*user, 2); }), 1);
    EXPECT_EQ(*user, 2);
  });
  EXPECT_EQ(runtime.run([&] { return blocking([&] { return *user; }); }), 0);
}

TEST(BlockingCalls, RunWithTheirCallersFloatingPointModes) {
  Runtime{{.workers = 1, .blocking_threads = 1}}.run([] {
    for (const int mode : {FE_UPWARD, FE_DOWNWARD, FE_TONEAREST}) {
      std::fesetround(mode);
      EXPECT_EQ(blocking([] { return std::fegetround(); }), mode);
    }
  });
}

}  // namespace
}  // namespace hearth::test
