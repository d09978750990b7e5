

#include <memory>
#include <vector>

#include "support/race.hpp"

namespace hearth::test {
namespace {

HEARTH_SUITE(SyncRaces, 1U, 2U, 8U);

TEST_P(SyncRaces, Semaphore) {
  struct Subject {
    std::error_code wait() { return semaphore.acquire().error(); }
    void supply() { semaphore.release(); }
    bool take_leftover(bool /*expected*/) { return semaphore.try_acquire(); }
    Semaphore semaphore{0};
  };
  Race<Subject>{runtime()}.run();
}

TEST_P(SyncRaces, ConditionVariable) {
  struct Subject {
    std::error_code wait() {
      std::unique_lock lock{mutex};
      const Result<void> woken = condition.wait(lock, [&] { return units > 0; });
      if (woken) --units;
      return woken.error();
    }
    void supply() {
      const std::lock_guard lock{mutex};
      ++units;
      condition.notify_one();
    }
    [[nodiscard]] bool take_leftover(bool /*expected*/) const { return units > 0; }
    Mutex mutex;
    ConditionVariable condition;
    int units = 0;
  };
  Race<Subject>{runtime()}.run();
}

// Neither can be used up, so the unit counts as taken when a wait has seen it.
template <class Latch>
struct LatchSubject : Latch {
  std::error_code wait() {
    const std::error_code error = Latch::wait().error();
    seen = !error;
    return error;
  }
  bool take_leftover(bool /*expected*/) { return !seen && !wait(); }
  bool seen = false;
};

TEST_P(SyncRaces, EventAndWaitGroup) {
  struct OfEvent : LatchSubject<Event> {
    void supply() { set(); }
  };
  struct OfGroup : LatchSubject<WaitGroup> {
    OfGroup() { add(2); }
    void supply() { done(), done(); }
  };
  Race<OfEvent>{runtime()}.run();
  Race<OfGroup>{runtime()}.run();
}

TEST_P(SyncRaces, Future) {
  struct Subject {
    std::error_code wait() { return future.get().error(); }
    void supply() const { promise.set_value(std::make_unique<int>(1)); }
    bool take_leftover(bool /*expected*/) { return future.valid() && future.try_get(); }
    Promise<std::unique_ptr<int>> promise;
    Future<std::unique_ptr<int>> future = promise.get_future();
  };
  Race<Subject>{runtime()}.run();
}

struct SelectSubject {
  static constexpr std::errc closed = std::errc::broken_pipe;
  std::error_code wait() {
    std::error_code error;
    const auto note = [&](const auto& result) { error = result.error(); };
    const auto chosen = select(on_recv(quiet, note), on_send(full, 1, note), on_recv(used, note));
    EXPECT_EQ(chosen.value_or(2U), 2U);
    return chosen ? error : chosen.error();
  }
  void supply() { used.send(1); }
  void close() { used.close(); }
  bool take_leftover(bool /*expected*/) { return used.try_recv().has_value(); }
  Channel<int> quiet{0};
  Channel<int> full{0};
  Channel<int> used{unbounded};
};

TEST_P(SyncRaces, Select) { Race<SelectSubject>{runtime()}.run(); }

// A lock that starts held. A timed form says only that it failed, so the cause is asked for after.
template <class Lock, class Try>
struct LockSubject {
  LockSubject() { lock.lock(); }
  std::error_code wait() {
    if (Try{}(lock)) return {};
    return Channel<int>{1}.send(0).error();
  }
  void supply() { lock.unlock(); }
  bool take_leftover(bool /*expected*/) { return lock.try_lock(); }
  Lock lock;
};

TEST_P(SyncRaces, TimedLocks) {
  using Exclusive = decltype([](auto& lock) { return lock.try_lock_for(forever); });
  using Shared = decltype([](auto& lock) { return lock.try_lock_shared_for(forever); });
  Race<LockSubject<Mutex, Exclusive>>{runtime()}.run();
  Race<LockSubject<SharedMutex, Exclusive>>{runtime()}.run();
  Race<LockSubject<SharedMutex, Shared>>{runtime()}.run();
}

HEARTH_SUITE(Sync, 1U, 2U, 8U);

// Starts fibers on one worker, so that each has blocked before the next begins.
template <class Body>
void in_order(Scope& scope, int count, Body body) {
  for (int i = 0; i < count; ++i) scope.spawn({.worker = 0}, [=] { body(i); });
  spawn({.worker = 0}, [] {}).join();
}

TEST_P(Sync, ASemaphoreServesWaitersInOrderAheadOfNewcomers) {
  runtime().set_policy(Policy::parse("default,min_run=scaled"));
  run([] {
    Semaphore semaphore{0};
    Channel<int> order{unbounded};
    Scope scope;
    in_order(scope, 4, [&](int i) { semaphore.acquire(), order.send(i); });
    for (int i = 0; i < 4; ++i) {
      semaphore.release();
      EXPECT_FALSE(semaphore.try_acquire());
      EXPECT_EQ(order.recv(), i);
    }
    EXPECT_EQ(semaphore.acquire_for(100us).error(), std::errc::timed_out);
  });
}

TEST(Semaphores, KeepTheirPermitsWhenGivenMoreThanTheyCanCount) {
  Semaphore semaphore{unbounded};
  semaphore.release();
  EXPECT_TRUE(semaphore.try_acquire());
}

TEST_P(Sync, ASharedMutexSharesAmongReadersAndStarvesNoWriter) {
  SharedMutex mutex;
  std::array<int, 2> pair{};
  std::atomic<bool> done = false;
  run([&] {
    const std::shared_lock first{mutex};
    EXPECT_TRUE(
        spawn([&] { return std::shared_lock{mutex, std::try_to_lock}.owns_lock(); }).join());
    EXPECT_FALSE(mutex.try_lock_for(100us));
  });
  run([&] {
    Scope readers;
    for (int i = 0; i < 4; ++i) {
      readers.spawn([&] {
        while (!done) {
          const std::shared_lock lock{mutex};
          this_fiber::sleep_for(20us);
          EXPECT_EQ(pair[0], pair[1]);
        }
      });
    }
    for (int i = 0; i < 50; ++i) {
      const std::lock_guard lock{mutex};
      ++pair[0];
      this_fiber::yield();
      ++pair[1];
    }
    done = true;
  });
}

TEST_P(Sync, AWriterThatGivesUpLetsInTheReadersBehindIt) {
  SharedMutex mutex;
  const std::shared_lock held{mutex};
  Task<bool> writer = runtime().spawn([&] { return mutex.try_lock_for(forever); });
  hold_until([&] { return !std::shared_lock{mutex, std::try_to_lock}; });
  Task<void> reader = runtime().spawn([&] { const std::shared_lock lock{mutex}; });
  EXPECT_EQ(reader.join_for(1ms).error(), std::errc::timed_out);
  writer.cancel();
  EXPECT_FALSE(writer.join());
  reader.join();
}

TEST_P(Sync, NotifyAllWakesFibersAndThreads) {
  Mutex mutex;
  ConditionVariable condition;
  int waiting = 0;
  bool go = false;
  const auto wait = [&] {
    std::unique_lock lock{mutex};
    ++waiting;
    return condition.wait_for(lock, forever, [&] { return go; }).has_value();
  };
  std::array fibers{runtime().spawn(wait), runtime().spawn(wait)};
  const std::jthread thread{[&] { EXPECT_TRUE(wait()); }};
  hold_until([&] {
    const std::lock_guard lock{mutex};
    return go = waiting == 3;
  });
  condition.notify_all();
  for (Task<bool>& fiber : fibers) EXPECT_TRUE(fiber.join());
}

TEST_P(Sync, TheWokenFiberMayDestroyAnyPrimitive) {
  run([] {
    Scope wakers;
    for (int i = 0; i < scaled(3000); ++i) {
      auto event = std::make_unique<Event>();
      wakers.spawn([e = event.get()] { e->set(); });
      ASSERT_TRUE(event->wait());
      event = nullptr;
      const auto semaphore = std::make_unique<Semaphore>(0);
      wakers.spawn([s = semaphore.get()] { s->release(); });
      ASSERT_TRUE(semaphore->acquire());
    }
  });
}

TEST_P(Sync, EventsResetAndWaitGroupsRefuseToGoNegative) {
  EXPECT_THROW(WaitGroup{1}.add(static_cast<std::size_t>(-1)), std::logic_error);
  Event event;
  event.set();
  EXPECT_TRUE(run([&] { return event.wait(); }));
  event.reset();
  EXPECT_EQ(run([&] { return event.wait_for(50us); }).error(), std::errc::timed_out);
  EXPECT_THROW(WaitGroup{}.done(), std::logic_error);
}

TEST_P(Sync, AFutureCarriesWhatACallbackOnAnotherThreadSet) {
  const auto outcome = [&](const std::function<void(const Promise<int>&)>& callback) {
    return run([&] {
      Promise<int> promise;
      Future<int> future = promise.get_future();
      const std::jthread library{[&callback, own = std::move(promise)] { callback(own); }};
      return future.get();
    });
  };
  EXPECT_EQ(outcome([](const auto& p) { EXPECT_TRUE(p.set_value(1) && !p.set_value(2)); }), 1);
  EXPECT_EQ(outcome([](const auto& p) { p.set_error(Errc::lookup_failed); }).error(),
            Errc::lookup_failed);
  EXPECT_EQ(outcome([](const auto& /*p*/) {}).error(), std::future_errc::broken_promise);
  EXPECT_THROW(outcome([](const auto& p) {
                 p.set_exception(std::make_exception_ptr(std::range_error{""}));
               }),
               std::range_error);

  const Promise<void> promise;
  Future<void> future = promise.get_future();
  EXPECT_THROW(static_cast<void>(promise.get_future()), std::logic_error);
  EXPECT_EQ(future.get_for(50us).error(), std::errc::timed_out);
  promise.set_value();
  EXPECT_TRUE(future.get());
  EXPECT_THROW(future.get(), std::logic_error);
}

TEST_P(Sync, ChannelsHaveTryTimedAndUnboundedForms) {
  run([] {
    Channel<int> one{1};
    EXPECT_EQ(one.try_recv().error(), std::errc::operation_would_block);
    EXPECT_EQ(one.recv_for(50us).error(), std::errc::timed_out);
    EXPECT_TRUE(one.try_send(1));
    EXPECT_EQ(one.try_send(2).error(), std::errc::operation_would_block);
    EXPECT_EQ(one.send_for(2, 50us).error(), std::errc::timed_out);
    EXPECT_EQ(one.recv_for(0s), 1);
    Channel<std::unique_ptr<int>> many{unbounded};
    for (int i = 0; i < 20'000; ++i) ASSERT_TRUE(many.try_send(std::make_unique<int>(i)));
    for (int i = 0; i < 20'000; ++i) ASSERT_EQ(*many.recv().value(), i);
  });
}

TEST_P(Sync, SelectStarvesNoReadyChannel) {
  run([] {
    Channel<int> first{0};
    Channel<int> second{0};
    const auto ignore = [](const Result<int>& /*value*/) {};
    EXPECT_EQ(try_select(on_recv(first, ignore), on_recv(first, ignore)).error(),
              std::errc::operation_would_block);
    first.close();
    second.close();
    std::array<int, 2> chosen{};
    for (int i = 0; i < 1000; ++i)
      ++chosen[select(on_recv(first, ignore), on_recv(second, ignore)).value()];
    EXPECT_GT(std::min(chosen[0], chosen[1]), 300);
  });
}

TEST_P(Sync, SelectsMeetEachOtherAndMoveEachValueOnce) {
  using Value = std::unique_ptr<int>;
  const int each = scaled(3000);
  std::atomic<long> sum = 0;
  run([&] {
    Channel<Value> left{0};
    Channel<Value> right{0};
    const auto add = [&](Result<Value> value) { sum += *value.value(); };
    const auto sent = [](const Result<void>& result) { result.value(); };
    Scope scope;
    for (int pair = 0; pair < 3; ++pair) {
      scope.spawn([&] {
        for (int i = 1; i <= each; ++i) {
          Value value = std::make_unique<int>(i);
          // NOLINTNEXTLINE(bugprone-use-after-move): only the chosen send moves it
          select(on_send(left, std::move(value), sent), on_send(right, std::move(value), sent));
        }
      });
      scope.spawn([&] {
        for (int i = 0; i < each; ++i) select(on_recv(right, add), on_recv(left, add));
      });
    }
    scope.join();
  });
  EXPECT_EQ(sum, 3L * each * (each + 1) / 2);
}

}  // namespace
}  // namespace hearth::test
