// What people expect from the standard library.
#include <gmock/gmock.h>

#include <memory>
#include <numeric>
#include <ranges>
#include <vector>

#include "support/live.hpp"

namespace hearth::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

HEARTH_SUITE(Standard, 1U, 3U);

TEST_P(Standard, ARecursiveMutexAdmitsItsHolderAlone) {
  RecursiveMutex mutex;
  int count = 0;
  const auto add = [&] {
    for (int i = 0; i < 200; ++i) {
      const std::lock_guard outer{mutex};
      const int seen = count;
      const std::unique_lock inner{mutex, std::try_to_lock};
      ASSERT_TRUE(inner);
      if (this_fiber::is_fiber()) this_fiber::yield();
      count = seen + 1;
    }
  };
  std::thread thread{add};
  run([&] {
    Scope scope;
    for (int i = 0; i < 4; ++i) scope.spawn(add);
    scope.join();
    const std::lock_guard held{mutex};
    ASSERT_TRUE(mutex.try_lock_for(0s));
    mutex.unlock();
    EXPECT_FALSE(spawn([&] { return mutex.try_lock_for(1ms); }).join());
  });
  thread.join();
  EXPECT_EQ(count, 1000);
}

TEST_P(Standard, ABarrierEndsEachPhaseOnceAllHaveArrived) {
  constexpr int parties = 5;
  std::atomic<int> arrivals = 0;
  std::atomic<int> lasts = 0;
  int phases = 0;
  Barrier barrier{parties, [&] {
                    this_fiber::yield();
                    EXPECT_EQ(arrivals, ++phases * parties);
                  }};
  run([&] {
    Scope scope;
    for (int party = 0; party < parties; ++party) {
      scope.spawn([&] {
        for (int phase = 1; phase <= 100; ++phase) {
          ++arrivals;
          if (barrier.arrive_and_wait().value()) ++lasts;
          ASSERT_EQ(phases, phase);
        }
      });
    }
    scope.join();
  });
  EXPECT_EQ(lasts, 100);
}

TEST_P(Standard, ABarrierForgetsThoseWhoGiveUpOrDropOut) {
  EXPECT_THROW(Barrier{0}, std::invalid_argument);
  run([] {
    Barrier barrier{2};
    for (int i = 0; i < 2; ++i) {
      const Deadline limit{1ms};
      EXPECT_EQ(barrier.arrive_and_wait().error(), std::errc::timed_out);
    }
    auto other = spawn([&] { return barrier.arrive_and_wait().has_value(); });
    barrier.arrive_and_drop();
    EXPECT_TRUE(other.join());
    EXPECT_TRUE(barrier.arrive_and_wait().value());
    barrier.arrive_and_drop();
    EXPECT_THROW(barrier.arrive_and_drop(), std::logic_error);
  });
}

TEST_P(Standard, CallOnceMayWaitAndIsRetriedAfterAnException) {
  OnceFlag flag;
  int calls = 0;
  std::atomic<int> failures = 0;
  const auto initialise = [&](std::unique_ptr<int> step) {
    this_fiber::sleep_for(1ms);
    calls += *step;
    if (calls == 1) throw std::runtime_error{"not yet"};
  };
  run([&] {
    Scope scope;
    for (int i = 0; i < 10; ++i) {
      scope.spawn([&] {
        try {
          call_once(flag, initialise, std::make_unique<int>(1));
          EXPECT_EQ(calls, 2);
        } catch (const std::runtime_error&) {
          ++failures;
        }
      });
    }
    scope.join();
  });
  EXPECT_EQ(failures, 1);
}

TEST_P(Standard, AFutureCanBeWaitedForAndShared) {
  const Promise<std::string> promise;
  Future<std::string> future = promise.get_future();
  EXPECT_EQ(future.wait_for(1ms).error(), std::errc::timed_out);
  EXPECT_EQ(future.wait_until(std::chrono::system_clock::now()).error(), std::errc::timed_out);
  const SharedFuture<std::string> shared = future.share();
  EXPECT_FALSE(future.valid());
  EXPECT_THROW(static_cast<void>(future.wait()), std::logic_error);
  EXPECT_EQ(shared.try_get().error(), std::errc::operation_would_block);
  std::vector<Task<std::string>> readers;
  for (int i = 0; i < 8; ++i)
    readers.push_back(runtime().spawn([shared] { return shared.get().value(); }));
  promise.set_value("a text too long to be held inline");
  EXPECT_TRUE(shared.wait());
  for (Task<std::string>& reader : readers) EXPECT_EQ(reader.join(), shared.get_for(0s).value());
}

TEST(SharedFutures, RepeatAFailure) {
  const SharedFuture<void> broken = Promise<void>{}.get_future();
  const Promise<int> promise;
  promise.set_exception(std::make_exception_ptr(std::range_error{"no"}));
  const SharedFuture<int> thrown = promise.get_future();
  for (int i = 0; i < 2; ++i) {
    EXPECT_EQ(broken.get().error(), std::future_errc::broken_promise);
    EXPECT_THROW(static_cast<void>(thrown.get()), std::range_error);
  }
}

TEST_P(Standard, AConditionHasTimedWaitsWithoutAPredicate) {
  run([] {
    Mutex mutex;
    ConditionVariable changed;
    std::unique_lock lock{mutex};
    EXPECT_EQ(changed.wait_for(lock, 1ms).error(), std::errc::timed_out);
    const auto notifier = spawn([&] {
      const std::lock_guard own{mutex};
      changed.notify_one();
    });
    EXPECT_TRUE(changed.wait_until(lock, std::chrono::system_clock::time_point::max()));
    EXPECT_TRUE(lock.owns_lock());
  });
}

TEST_P(Standard, TimePointsMayBeOfAnyClock) {
  using Wall = std::chrono::system_clock;
  using WallHours = std::chrono::time_point<Wall, std::chrono::hours>;
  run([] {
    const Clock::time_point began = Clock::now();
    EXPECT_TRUE(this_fiber::sleep_until(Wall::now() + 3ms));
    EXPECT_GE(Clock::now() - began, 2ms);
    EXPECT_TRUE(this_fiber::sleep_until(WallHours::min()));
    EXPECT_TRUE(this_fiber::sleep_until(Wall::time_point::min()));

    SharedMutex mutex;
    const std::lock_guard held{mutex};
    EXPECT_FALSE(
        spawn([&] { return std::shared_lock{mutex, Wall::now() + 1ms}.owns_lock(); }).join());
    EXPECT_EQ(Event{}.wait_until(std::chrono::file_clock::now()).error(), std::errc::timed_out);
    const Deadline limit{Wall::now() + 1ms};
    EXPECT_EQ(this_fiber::sleep_until(WallHours::max()).error(), std::errc::timed_out);
  });
}

static_assert(std::ranges::input_range<Channel<std::unique_ptr<int>>>);

TEST_P(Standard, ALoopOverAChannelTakesOnlyWhatItSees) {
  run([] {
    Channel<std::unique_ptr<int>> numbers{1};
    const auto sender = spawn([&] {
      for (int i = 1; i <= 5; ++i) numbers.send(std::make_unique<int>(i));
      numbers.close();
    });
    std::vector<int> seen;
    for (std::counted_iterator at{numbers.begin(), 2}; at != std::default_sentinel; ++at)
      seen.push_back(**at);
    for (std::unique_ptr<int>& number : numbers)
      seen.push_back(*std::unique_ptr{std::move(number)});
    EXPECT_THAT(seen, ElementsAre(1, 2, 3, 4, 5));

    Channel<int> silent{0};
    const Deadline limit{1ms};
    EXPECT_TRUE(silent.begin() == silent.end());
  });
}

#ifdef __cpp_lib_jthread

TEST_P(Standard, AStopTokenCancelsAFiber) {
  for (const bool is_early : {true, false}) {
    std::stop_source source;
    if (is_early) source.request_stop();
    auto task = runtime().spawn([&] {
      const CancelOnStop link{source.get_token()};
      return this_fiber::sleep_for(forever).error();
    });
    source.request_stop();
    EXPECT_EQ(task.join(), std::errc::operation_canceled);
  }
  run([] {
    // NOLINTNEXTLINE(misc-const-correctness): request_stop() is not const everywhere
    std::stop_source source;
    static_cast<void>(CancelOnStop{source.get_token()});
    source.request_stop();
    EXPECT_FALSE(this_fiber::cancelled());
  });
  EXPECT_THAT(message_of<std::logic_error>([] { return CancelOnStop{{}}; }),
              HasSubstr("plain thread"));
}

// No worker is free, and the callback cancels the fiber again, which needs its lock.
TEST_P(Standard, ACancellationStopsAFibersToken) {
  std::atomic<unsigned> started = 0;
  const auto hold = [&] {
    const std::stop_token token = this_fiber::stop_token();
    const CancelOnStop circle{token};
    ++started;
    hold_until([&] { return token.stop_requested(); });
    EXPECT_TRUE(this_fiber::stop_token() == token);
  };
  const auto parent = [&] {
    Scope scope;
    for (unsigned w = 0; w < GetParam().workers; ++w) scope.spawn({.worker = w}, hold);
    scope.join();
    return this_fiber::stop_token().stop_requested();
  };
  auto task = runtime().spawn(parent);
  hold_until([&] { return started == GetParam().workers; });
  task.cancel();
  EXPECT_TRUE(task.join());

  runtime().spawn(hold).detach();
  hold_until([&] { return started > GetParam().workers; });
  stop();
}

TEST(StopCallbacks, DoNotGiveWayToTheFiberThatOwnsThem) {
  Runtime{Options{.virtual_time = VirtualTime{}}}.run([] {
    auto task = spawn([] {
      int sent = 0;
      Channel<int> news{unbounded};
      const std::stop_callback on_stop{this_fiber::stop_token(), [&] {
                                         for (; sent < 50; ++sent) news.try_send(1);
                                       }};
      this_fiber::sleep_for(forever);
      return sent;
    });
    this_fiber::sleep_for(1s);
    task.cancel();
    EXPECT_EQ(task.join(), 50);
  });
}

TEST_P(Standard, AStopCallbackMayUseTheServerThatCancelledItsFiber) {
  Server server;
  Event is_idle;
  auto handler = runtime().spawn([&] {
    const std::stop_callback on_stop{this_fiber::stop_token(), [&] { server.shutdown(); }};
    return server.while_idle([&] { return is_idle.set(), Event{}.wait(); }).has_value();
  });
  is_idle.wait().value();
  std::this_thread::sleep_for(2ms);
  server.shutdown();
  EXPECT_FALSE(handler.join());
}

TEST_P(Standard, TheTokenOfAFiberThatHasEndedIsNeverStopped) {
  auto task = runtime().spawn(this_fiber::stop_token);
  const std::stop_token token = task.join();
  task.cancel();
  EXPECT_FALSE(token.stop_possible());
}

TEST_P(Standard, ATimedWaitWithAStopTokenEndsAtWhicheverComesFirst) {
  Mutex mutex;
  ConditionVariable changed;
  std::stop_source source;  // NOLINT(misc-const-correctness): as above
  std::unique_lock lock{mutex};
  const auto wait_for = [&](auto span) {
    return changed.wait_for(lock, source.get_token(), span, [] { return false; }).error();
  };
  EXPECT_EQ(wait_for(1ms), std::errc::timed_out);
  source.request_stop();
  EXPECT_EQ(wait_for(1h), std::errc::operation_canceled);
}

TEST_P(Standard, AStopTokenEndsOneWaitOnACondition) {
  Mutex mutex;
  ConditionVariable changed;
  for (int round = 0; round < scaled(500); ++round) {
    const std::jthread waiter{[&](const std::stop_token& token) {
      std::unique_lock lock{mutex};
      EXPECT_EQ(changed.wait(lock, token, [] { return false; }).error(),
                std::errc::operation_canceled);
      EXPECT_TRUE(changed.wait(lock, token, [] { return true; }));
    }};
    run([&] { changed.notify_one(); });
  }
}

#endif

}  // namespace
}  // namespace hearth::test
