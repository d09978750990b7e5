// Locks under floods and beside stuck workers, and what every primitive owes a waiter.
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "support/frozen.hpp"

namespace hearth::test {
namespace {

// Returns once the fiber has run up to its first wait. Fibers of one worker then queue in order.
template <class Body>
auto blocked_on(Runtime& runtime, unsigned worker, Body body) {
  std::atomic<std::uint64_t> id = 0;
  auto task = runtime.spawn({.worker = worker}, [&id, body] {
    id = this_fiber::id();
    return body();
  });
  hold_until([&] {
    return std::ranges::any_of(runtime.fibers(), [&](const FiberInfo& fiber) {
      return fiber.id == id && fiber.state == FiberInfo::State::waiting;
    });
  });
  return task;
}

// Holds a worker for as long as it lives.
class Hog {
 public:
  Hog(Runtime& runtime, unsigned worker)
      : task_{runtime.spawn({.worker = worker},
                            [this] { has_begun_ = true, hold_until(is_released_); })} {
    hold_until(has_begun_);
  }
  Hog(const Hog&) = delete;
  Hog& operator=(const Hog&) = delete;
  ~Hog() { is_released_ = true; }

 private:
  std::atomic<bool> has_begun_ = false;
  std::atomic<bool> is_released_ = false;
  Task<void> task_;
};

HEARTH_SUITE(TryCalls, 1U);

TEST_P(TryCalls, ALoopOfFailuresLetsTheHolderRun) {
  const auto spin = [&](const std::function<bool()>& attempt, const std::function<void()>& supply) {
    run([&] {
      const auto holder = spawn([&] { this_fiber::sleep_for(200us), supply(); });
      while (!attempt()) {
      }
    });
  };
  Mutex mutex;
  mutex.lock();
  spin([&] { return mutex.try_lock(); }, [&] { mutex.unlock(); });
  SharedMutex shared;
  shared.lock_shared();
  spin([&] { return shared.try_lock(); }, [&] { shared.unlock_shared(); });
  spin([&] { return shared.try_lock_shared(); }, [&] { shared.unlock(); });
  const Promise<int> promise;
  Future<int> future = promise.get_future();
  spin([&] { return future.try_get().has_value(); }, [&] { promise.set_value(1); });
  Semaphore semaphore{0};
  spin([&] { return semaphore.try_acquire(); }, [&] { semaphore.release(); });
  Channel<int> channel{1};
  spin([&] { return try_select(on_recv(channel, [](auto) {})).has_value(); },
       [&] { channel.send(1); });
}

using FreeLocks = WorkersAlone;
INSTANTIATE_TEST_SUITE_P(, FreeLocks, on_workers(2U), testing::PrintToStringParamName());

template <class Lock>
auto taking(Lock& lock) {
  return [&lock] { const std::lock_guard guard{lock}; };
}

template <class Lock>
void pass_stuck_waiters(Runtime& runtime) {
  Lock lock;
  lock.lock();
  std::vector<Task<void>> ahead(3);
  for (Task<void>& task : ahead) task = blocked_on(runtime, 0, taking(lock));
  Task<void> behind = blocked_on(runtime, 1, taking(lock));
  const Hog hog{runtime, 0};
  lock.unlock();
  behind.join();
}

TEST_P(FreeLocks, GoToAWaiterThatCanRunThoughThoseAheadCannot) {
  pass_stuck_waiters<Mutex>(runtime());
  pass_stuck_waiters<SharedMutex>(runtime());
}

TEST_P(FreeLocks, GoToOneThatQueuesOnlyAfterTheStuckOneWasWoken) {
  SharedMutex lock;
  lock.lock();
  const Task<void> ahead = blocked_on(runtime(), 0, taking(lock));
  const Hog hog{runtime(), 0};
  lock.unlock();
  lock.lock();
  Task<void> reader = blocked_on(runtime(), 1, [&] { const std::shared_lock guard{lock}; });
  lock.unlock();
  reader.join();
}

TEST_P(FreeLocks, GoToAFiberOfAnotherRuntime) {
  Runtime busy{{.workers = 1}};
  Mutex lock;
  lock.lock();
  const Task<void> ahead = busy.spawn(taking(lock));
  hold_until([&] { return busy.fibers().at(0).state == FiberInfo::State::waiting; });
  Task<void> behind = blocked_on(runtime(), 0, taking(lock));
  const Hog hog{busy, 0};
  lock.unlock();
  behind.join();
}

TEST_P(FreeLocks, LetInALateReaderThatAnotherWaitsFor) {
  SharedMutex lock;
  lock.lock();
  WaitGroup readers{2};
  const auto meet = [&] {
    const std::shared_lock guard{lock};
    readers.done();
    readers.wait().value();
  };
  std::array tasks{blocked_on(runtime(), 1, meet), blocked_on(runtime(), 0, meet),
                   blocked_on(runtime(), 1, taking(lock))};
  {
    const Hog hog{runtime(), 0};
    lock.unlock();
    hold_until([&] { return !std::shared_lock{lock, std::try_to_lock}; });  // the writer bars it
  }
  for (Task<void>& task : tasks) task.join();
}

TEST(Locks, ServeWaitersOfDifferentWorkersInOrder) {
  Frozen frozen{{.workers = 2}};
  SharedMutex lock;
  std::string order;
  lock.lock();
  std::vector<Task<void>> tasks;
  for (const char name : std::string{"WrXYsZ"}) {
    tasks.push_back(blocked_on(*frozen, tasks.size() % 2, [&, name] {
      name >= 'a' ? lock.lock_shared() : lock.lock();
      order += name;
      name >= 'a' ? lock.unlock_shared() : lock.unlock();
    }));
  }
  lock.unlock();
  tasks.clear();
  EXPECT_EQ(order, "WrXYsZ");
}

// Were the lock handed over, each use from then on would cost a switch.
TEST(Locks, AreUsableWhileAWokenWaiterIsOnItsWayAndGoToItOnceItHasLost) {
  Runtime runtime{{.workers = 1}};
  SharedMutex lock;
  lock.lock();
  Event may_leave;
  const Task<void> writer = blocked_on(runtime, 0, [&] {
    const std::lock_guard guard{lock};
    may_leave.wait();
  });
  {
    const Hog hog{runtime, 0};
    lock.unlock();
    ASSERT_TRUE(lock.try_lock_shared());
  }
  hold_until([&] { return !std::shared_lock{lock, std::try_to_lock}; });
  const Hog hog{runtime, 0};
  lock.unlock_shared();
  EXPECT_FALSE(lock.try_lock_shared());
  may_leave.set();
}

HEARTH_SUITE(Destroying, 1U);

// Its memory is overwritten, so that a late touch hangs or shows even without a sanitizer.
template <class Primitive>
class Doomed {
 public:
  template <class... Arguments>
  explicit Doomed(Arguments... arguments)
      : primitive_{std::construct_at(reinterpret_cast<Primitive*>(bytes_.data()), arguments...)} {}

  Primitive& operator*() { return *primitive_; }

  void destroy() {
    std::destroy_at(primitive_);
    bytes_.fill(1);
  }

  [[nodiscard]] bool is_untouched() const {
    return std::ranges::all_of(bytes_, [](unsigned char byte) { return byte == 1; });
  }

 private:
  alignas(Primitive) std::array<unsigned char, sizeof(Primitive)> bytes_{};
  Primitive* primitive_;
};

// The waiter has been cancelled, but cannot run before the primitive has gone.
template <class Primitive, class Wait, class Notify, class... Arguments>
void destroy_before_it_returns(Runtime& runtime, Wait wait, Notify notify, Arguments... arguments) {
  for (const bool is_notified : {false, true}) {
    Doomed<Primitive> doomed{arguments...};
    auto waiter = blocked_on(runtime, 0, [&] { return wait(*doomed).error(); });
    {
      const Hog hog{runtime, 0};
      waiter.cancel();
      if (is_notified) notify(*doomed);
      doomed.destroy();
    }
    EXPECT_EQ(waiter.join(), std::errc::operation_canceled);
    EXPECT_TRUE(doomed.is_untouched());
  }
}

TEST_P(Destroying, APrimitiveNeedNotOutliveAWaitThatWasInterrupted) {
  Mutex mutex;
  const auto await_condition = [&](ConditionVariable& condition) {
    std::unique_lock lock{mutex};
    return condition.wait(lock, [] { return false; });
  };
  const auto close = [](Channel<int>& channel) { channel.close(); };
  destroy_before_it_returns<ConditionVariable>(runtime(), await_condition,
                                               [](auto& all) { all.notify_all(); });
  destroy_before_it_returns<Event>(
      runtime(), [](Event& event) { return event.wait(); }, [](Event& event) { event.set(); });
  destroy_before_it_returns<Semaphore>(
      runtime(), [](auto& none) { return none.acquire(); }, [](auto& none) { none.release(); }, 0U);
  destroy_before_it_returns<Channel<int>>(
      runtime(), [](auto& channel) { return channel.send(1); }, close, 0U);
  destroy_before_it_returns<Channel<int>>(
      runtime(), [](auto& channel) { return select(on_recv(channel, [](auto) {})); }, close, 0U);
}

HEARTH_SUITE(Conditions, 2U, 8U);

TEST_P(Conditions, MayBeDestroyedJustAsDeadlinesEndTheirWaits) {
  for (int round = 0; round < scaled(1000); ++round) {
    Mutex mutex;
    Doomed<ConditionVariable> condition;
    int waiting = 0;
    const auto wait = [&] {
      const Deadline limit{round % 50 * 2us};
      std::unique_lock lock{mutex};
      ++waiting;
      static_cast<void>((*condition).wait(lock));
    };
    {
      const std::array fibers{runtime().spawn(wait), runtime().spawn(wait)};
      const std::jthread thread{wait};
      hold_until([&] {
        const std::lock_guard lock{mutex};
        return waiting == 3;
      });
      (*condition).notify_all();
      condition.destroy();
    }
    ASSERT_TRUE(condition.is_untouched());
  }
}

TEST(Select, IsEvenAmongReadyChannelsWhereverIdleOnesStand) {
  Channel<int> ready{0};
  ready.close();
  Channel<int> idle{0};
  const auto from = [](Channel<int>& channel) { return on_recv(channel, [](auto) {}); };
  std::array<int, 8> turns{};
  for (int i = 0; i < 9000; ++i) {
    ++turns.at(select(from(ready), from(ready), from(idle), from(ready), from(idle), from(idle),
                      from(idle), from(idle))
                   .value());
  }
  for (const std::size_t position : {0U, 1U, 3U}) EXPECT_NEAR(turns[position], 3000, 300);
}

}  // namespace
}  // namespace hearth::test
