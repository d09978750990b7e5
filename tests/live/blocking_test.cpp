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

TEST(NestedBlocking, FibersThatACallStartsHaveThreadsOfTheirOwnUnderTheSameLimit) {
  Runtime runtime{{.workers = 2, .blocking_threads = 2}};
  std::array<Tally, 3> tallies;
  // The waits are the standard library's, which hearth cannot see.
  const std::function<void(std::size_t)> nest = [&](std::size_t depth) {
    tallies.at(depth).during([&] {
      if (depth + 1 == tallies.size()) return;
      std::promise<void> done;
      const auto task = runtime.spawn([&] {
        spawn([&] { blocking([&] { nest(depth + 1); }).value(); }).join();
        done.set_value();
      });
      done.get_future().wait();
    });
  };
  many_at_once(runtime, 50, [&] { nest(0); });
  for (const Tally& tally : tallies) {
    EXPECT_GE(tally.most(), 1);
    EXPECT_LE(tally.most(), 2);
  }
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
