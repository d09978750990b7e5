#include <memory>
#include <numeric>
#include <stdexcept>
#include <vector>

#include "support/live.hpp"

namespace hearth::test {
namespace {

HEARTH_SUITE(Channels, 1U, 2U, 8U);

TEST_P(Channels, KeepOrderAtEveryCapacity) {
  for (const std::size_t capacity : {0U, 1U, 3U, 1000U}) {
    Channel<int> channel{capacity};
    const Task<void> sender = runtime().spawn([&] {
      for (int i = 0; i < 2000; ++i) channel.send(i);
      channel.close();
    });
    run([&] {
      for (int i = 0; i < 2000; ++i) ASSERT_EQ(channel.recv(), i);
      EXPECT_EQ(channel.recv().error(), std::errc::broken_pipe);
    });
  }
}

TEST_P(Channels, AFailedSendKeepsItsValue) {
  run([] {
    Channel<std::unique_ptr<int>> channel{0};
    auto value = std::make_unique<int>(1);
    {
      const Deadline limit{200us};
      EXPECT_EQ(channel.send(std::move(value)).error(), std::errc::timed_out);
    }
    const Task<void> closer = spawn([&] { channel.close(); });
    // NOLINTBEGIN(bugprone-use-after-move,clang-analyzer-cplusplus.Move): that is the point
    EXPECT_EQ(channel.send(std::move(value)).error(), std::errc::broken_pipe);
    EXPECT_NE(value, nullptr);
    // NOLINTEND(bugprone-use-after-move,clang-analyzer-cplusplus.Move)
  });
}

TEST_P(Channels, InterruptionIsStickyEvenWhenTheCallCouldComplete) {
  Channel<int> channel{2};
  channel.send(1);
  run([&] {
    Scope scope;
    scope.cancel();
    scope.spawn([&] {
      EXPECT_EQ(channel.recv().error(), std::errc::operation_canceled);
      EXPECT_EQ(channel.send(2).error(), std::errc::operation_canceled);
    });
    const Deadline passed{0s};
    EXPECT_EQ(channel.recv().error(), std::errc::timed_out);
  });
  channel.close();
  EXPECT_EQ(channel.recv(), 1);
  EXPECT_FALSE(channel.recv());
}

// Retries `call` under deadlines so short that they often race its completion.
template <class Call>
auto despite_timeouts(int salt, Call call) {
  for (int attempt = salt;; ++attempt) {
    const Deadline limit{(1 + (attempt % 40)) * 1us};
    auto result = call();
    if (result.error() != std::errc::timed_out) return result;
  }
}

TEST_P(Channels, TimeoutsLoseNoMessageAmongFibersAndThreads) {
  const int each = scaled(3000);
  for (const std::size_t capacity : {0U, 2U}) {
    Channel<int> channel{capacity};
    std::vector<std::atomic<int>> seen(3 * static_cast<std::size_t>(each));
    const auto send = [&](int first) {
      for (int i = first; i < first + each; ++i) {
        despite_timeouts(i, [&] { return channel.send(i); }).value();
      }
    };
    const auto receive = [&] {
      for (int i = 0; const auto n = despite_timeouts(i, [&] { return channel.recv(); }); ++i) {
        ++seen[static_cast<std::size_t>(*n)];
      }
    };
    std::jthread receiving_thread{receive};
    std::array receivers{runtime().spawn(receive), runtime().spawn(receive)};
    std::array senders{runtime().spawn([&] { send(0); }), runtime().spawn([&] { send(each); })};
    send(2 * each);
    for (Task<void>& sender : senders) sender.join();
    channel.close();
    for (Task<void>& receiver : receivers) receiver.join();
    receiving_thread.join();
    EXPECT_EQ(std::count(seen.begin(), seen.end(), 1), std::ssize(seen));
  }
}

TEST_P(Channels, ACancellationThatRacesASendLosesNothing) {
  for (int i = 0; i < scaled(2000); ++i) {
    Channel<int> channel{1};
    Task<Result<int>> receiver = runtime().spawn([&] { return channel.recv(); });
    Task<void> sender = runtime().spawn([&] { channel.send(i); });
    compute_for((i % 50) * 1us);
    receiver.cancel();
    const Result<int> received = receiver.join();
    sender.join();
    channel.close();
    ASSERT_NE(received.has_value(), channel.recv().has_value());
  }
}

TEST_P(Channels, TheWokenFiberMayDestroyTheChannel) {
  int sum = 0;
  run([&] {
    Scope senders;
    for (int i = 0; i < scaled(20'000); ++i) {
      const auto channel = std::make_unique<Channel<int>>(0);
      senders.spawn([raw = channel.get()] { raw->send(1); });
      sum += channel->recv().value();
    }
    senders.join();
  });
  EXPECT_EQ(sum, scaled(20'000));
}

TEST_P(Channels, APlainThreadWakesAFiberJustAsItsWorkerParks) {
  Channel<int> there{0};
  Channel<int> back{0};
  const Task<void> echo = runtime().spawn([&] {
    while (const Result<int> n = there.recv()) back.send(*n);
  });
  for (int i = 0; i < scaled(5000); ++i) {
    compute_for((i % 700) * 100ns);  // sweeps across both lengths of spin
    there.send(i);
    ASSERT_EQ(back.recv(), i);
  }
}

TEST_P(Channels, CloseWakesEveryWaiter) {
  const int count = scaled(5000);
  std::atomic<int> waiting = 0;
  std::atomic<int> woken = 0;
  run([&] {
    Channel<int> channel{0};
    Scope scope;
    for (int i = 0; i < count; ++i) {
      scope.spawn([&] {
        ++waiting;
        woken += channel.recv().error() == std::errc::broken_pipe ? 1 : 0;
      });
    }
    while (waiting < count) this_fiber::sleep_for(100us);
    channel.close();
    scope.join();
  });
  EXPECT_EQ(woken, count);
}

TEST_P(Channels, AMoveThatThrowsStrandsNobody) {
  struct Fragile {
    explicit Fragile(bool breaks) : fragile{breaks} {}
    // NOLINTNEXTLINE(bugprone-exception-escape,performance-noexcept-move-constructor)
    Fragile(Fragile&& other) : fragile{other.fragile} {
      if (fragile) throw std::runtime_error{"broke"};
    }
    bool fragile;
  };
  run([] {
    Channel<Fragile> channel{1};
    auto receiver = spawn([&] { return channel.recv().has_value(); });
    this_fiber::sleep_for(1ms);
    EXPECT_THROW(channel.send(Fragile{true}), std::runtime_error);
    EXPECT_TRUE(channel.send(Fragile{false}));
    EXPECT_TRUE(receiver.join());
  });
}

TEST_P(Channels, ConnectTwoRuntimes) {
  Runtime other{options()};
  Channel<int> channel{0};
  const Task<void> sender = other.spawn([&] {
    for (int i = 1; i <= 1000; ++i) channel.send(i);
    channel.close();
  });
  int sum = 0;
  run([&] {
    while (const Result<int> n = channel.recv()) sum += *n;
  });
  EXPECT_EQ(sum, 500'500);
}

HEARTH_SUITE(Mutexes, 1U, 2U, 8U);

TEST_P(Mutexes, ExcludeFibersAndThreadsAcrossWaits) {
  Mutex mutex;
  int total = 0;
  const auto add = [&] {
    for (int i = 0; i < scaled(5000); ++i) {
      const std::lock_guard lock{mutex};
      const int before = total;
      if (i % 16 == 0 && this_fiber::is_fiber()) this_fiber::yield();
      total = before + 1;
    }
  };
  std::jthread thread{add};
  run([&] {
    Scope scope;
    for (int i = 0; i < 7; ++i) scope.spawn(add);
    scope.join();
  });
  thread.join();
  EXPECT_EQ(total, 8 * scaled(5000));
}

TEST_P(Mutexes, AGreedyHolderStarvesNobody) {
  Mutex mutex;
  bool done = false;
  Channel<int> holding{1};
  Task<void> greedy = runtime().spawn([&] {
    std::unique_lock lock{mutex};
    holding.send(0);
    while (!done) {
      this_fiber::sleep_for(20us);
      lock.unlock();
      lock.lock();
    }
  });
  holding.recv();
  run([&] {
    const Deadline ignored{0s};
    const std::lock_guard lock{mutex};
    done = true;
  });
  greedy.join();
  EXPECT_TRUE(mutex.try_lock());
  EXPECT_FALSE(mutex.try_lock());
  mutex.unlock();
}

}  // namespace
}  // namespace hearth::test
