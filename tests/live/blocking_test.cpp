// Calls of blocking() that wait for each other.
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
  Runtime runtime{{.workers = 2, .blocking_threads = 2}};
  std::atomic<int> answers = 0;
  many_at_once(runtime, 20, [&] {
    std::promise<int> answer;
    const auto task = runtime.spawn([&] { answer.set_value(blocking([] { return 1; }).value()); });
    answers += answer.get_future().get();
  });
  EXPECT_EQ(answers, 20);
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

TEST(NestedBlocking, ExtraCallsThatFreeNobodyHastenNoOthers) {
  Runtime runtime{{.workers = 1, .blocking_threads = 1}};
  std::atomic<int> started = 0;
  Event gate;
  const auto waiter = runtime.spawn([&] { blocking([&] { ++started, gate.wait(); }).value(); });
  hold_until([&] { return started == 1; });
  const Clock::time_point began = Clock::now();
  std::vector<Task<void>> quick(50);
  for (Task<void>& task : quick)
    task = runtime.spawn([&] { blocking([&] { ++started; }).value(); });
  hold_until([&] { return started >= 3; });
  const int extras = started - 1;
  EXPECT_GE(Clock::now() - began, (extras - 1) * 500ms);
  gate.set();
  for (Task<void>& task : quick) task.join();
}

TEST(NestedBlocking, AStandstillBehindAnOlderFiberIsBroken) {
  Runtime runtime{{.workers = 2, .blocking_threads = 2}};
  Channel<Promise<int>> requests{unbounded};
  const auto service = runtime.spawn([&] {
    while (const auto request = requests.recv())
      request->set_value(blocking([] { return 1; }).value());
  });
  std::atomic<int> answers = 0;
  many_at_once(runtime, 30, [&] {
    const Promise<int> promise;
    requests.send(promise).value();
    answers += promise.get_future().get().value();
  });
  EXPECT_EQ(answers, 30);
}

TEST(NestedBlocking, OneCallThatIsAtWorkKeepsTheLimitInForce) {
  Runtime runtime{{.workers = 1, .blocking_threads = 2}};
  std::atomic<int> started = 0;
  std::atomic<bool> released = false;
  Event gate;
  const std::array calls{
      runtime.spawn([&] { blocking([&] { ++started, gate.wait(); }).value(); }),
      runtime.spawn([&] { blocking([&] { ++started, hold_until(released); }).value(); })};
  hold_until([&] { return started == 2; });
  runtime.run([] {
    const Deadline limit{700ms};
    EXPECT_EQ(blocking([] {}).error(), std::errc::timed_out);
  });
  released = true;
  gate.set();
}

TEST(NestedBlocking, ALongCallsBriefWaitIsNoStandstill) {
  Runtime runtime{{.workers = 1, .blocking_threads = 1}};
  std::atomic<bool> has_started = false;
  Task<void> stranger = runtime.spawn([&] {
    while (runtime.blocking_stats().running == 0) this_fiber::yield();
    blocking([&] { has_started = true; }).value();
  });
  many_at_once(runtime, 1, [&] {
    hold_until([&] { return runtime.blocking_stats().queued == 1; });
    std::this_thread::sleep_for(600ms);
    const Clock::time_point began = Clock::now();
    Event{}.wait_for(50ms);
    EXPECT_TRUE(!has_started || Clock::now() - began >= 500ms);
  });
  stranger.join();
}

TEST(NestedBlocking, ManyBriefWaitsAddUpToAStandstill) {
  Runtime runtime{{.workers = 1, .blocking_threads = 1}};
  Event answered;
  Task<void> older = runtime.spawn([&] {
    while (runtime.blocking_stats().running == 0) this_fiber::yield();
    blocking([&] { answered.set(); }).value();
  });
  many_at_once(runtime, 1, [&] { hold_until([&] { return answered.wait_for(5ms).has_value(); }); });
  older.join();
}

TEST(NestedBlocking, ACallWhoseEndLetsTwoBeginStartsBoth) {
  Runtime runtime{{.workers = 1, .blocking_threads = 2}};
  const auto start = [&](auto work) { return runtime.spawn([work] { blocking(work).value(); }); };
  const auto await = [&](unsigned threads, unsigned running, std::size_t queued) {
    hold_until([&] {
      const BlockingStats now = runtime.blocking_stats();
      return now.threads == threads && now.running == running && now.queued == queued;
    });
  };
  std::atomic<int> step = 0;
  const auto until_step = [&](int n) {
    return [&step, n] { hold_until([&] { return step >= n; }); };
  };
  const Task<void> filler = start(until_step(1));
  await(1, 1, 0);
  Event stranger_is_queued;
  Task<void> lender = start([&] {
    const Task<void> borrower = start(until_step(2));
    stranger_is_queued.wait().value();
    start([&] { step = 3; }).join();
  });
  await(3, 3, 0);
  step = 1;
  await(2, 2, 0);  // the filler's thread has ended
  const Task<void> stranger = start(until_step(3));
  await(2, 2, 1);
  stranger_is_queued.set();
  await(2, 2, 2);
  step = 2;
  lender.join();
}

}  // namespace
}  // namespace hearth::test
