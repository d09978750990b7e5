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

}  // namespace
}  // namespace hearth::test
