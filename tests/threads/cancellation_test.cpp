// pthread_cancel ends a thread where POSIX says that it does, and nowhere else.
#include <memory>

#include "fixture.hpp"

namespace threads {
namespace {

THREAD_TEST(Cancellation, EndsEachKindOfWaitAndRunsDestructors) {
  for_each_wait([](const auto& wait) {
    std::atomic<bool> began;
    std::weak_ptr<int> local;
    Thread waiter([&] {
      const auto owner = std::make_shared<int>();
      local = owner;
      began = true;
      wait();
    });
    await(began);
    linger();
    EXPECT_TRUE(waiter.cancel());
    EXPECT_TRUE(local.expired());
  });
}

THREAD_TEST(Cancellation, ThatIsPendingStopsEachKindOfWaitFromBeginning) {
  for_each_wait([](const auto& wait) {
    Thread waiter([&] {
      pthread_cancel(pthread_self());
      wait();
    });
    EXPECT_EQ(waiter.join(), PTHREAD_CANCELED);
  });
}

THREAD_TEST(Cancellation, ThatRacesWithShortWaitsIsNeverLost) {
  for (int turn = 0; turn < 40; ++turn) {
    Thread sleeper([] {
      while (true) settle();
    });
    nap(turn * 5us);
    EXPECT_TRUE(sleeper.cancel());
  }
}

THREAD_TEST(Cancellation, RunsCleanupHandlersInReverseAndTheyMayWait) {
  static constexpr auto append = [](void* order, char letter) {
    settle();
    *static_cast<std::string*>(order) += letter;
  };
  std::string order;
  std::atomic<bool> began;
  Thread sleeper([&] {
    pthread_cleanup_push([](void* text) { append(text, 'a'); }, &order);
    pthread_cleanup_push([](void* text) { append(text, 'b'); }, &order);
    began = true;
    nap(1h);
    pthread_cleanup_pop(0);
    pthread_cleanup_pop(0);
  });
  await(began);
  linger();
  EXPECT_TRUE(sleeper.cancel());
  EXPECT_EQ(order, "ba");
}

THREAD_TEST(Cancellation, OfAConditionWaitTakesTheMutexBackFirst) {
  pthread_mutex_t mutex = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
  pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
  std::atomic<bool> began;
  int unlocked = -1;
  Thread waiter([&] {
    const auto unlock = [&](pthread_mutex_t* held) { unlocked = pthread_mutex_unlock(held); };
    pthread_mutex_lock(&mutex);
    const std::unique_ptr<pthread_mutex_t, decltype(unlock)> guard(&mutex, unlock);
    began = true;
    while (true) pthread_cond_wait(&condition, &mutex);
  });
  await(began);
  pthread_mutex_lock(&mutex);
  pthread_cancel(waiter.handle());
  linger();
  EXPECT_EQ(unlocked, -1);
  pthread_mutex_unlock(&mutex);
  waiter.join();
  EXPECT_EQ(unlocked, 0);
}

THREAD_TEST(Cancellation, OfAReaderLeavesLaterDataForTheNext) {
  const Channel channel(Kind::tcp);
  Thread reader([&] { channel.get(); });
  linger();
  EXPECT_TRUE(reader.cancel());
  channel.put();
  EXPECT_EQ(channel.get(), 'x');
}

THREAD_TEST(Cancellation, ThatIsDisabledLeavesAWaitAloneAndActsLater) {
  const Channel channel(Kind::unix_stream);
  std::atomic<bool> disabled;
  int got = 0;
  Thread reader([&] {
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, nullptr);
    disabled = true;
    got = channel.get();
    pthread_setcancelstate(PTHREAD_CANCEL_ENABLE, nullptr);
    pthread_testcancel();
  });
  await(disabled);
  linger();
  pthread_cancel(reader.handle());
  linger();
  channel.put();
  EXPECT_EQ(reader.join(), PTHREAD_CANCELED);
  EXPECT_EQ(got, 'x');
}

THREAD_TEST(Cancellation, ThatIsDeferredLeavesAWaitForAMutexAlone) {
  std::mutex mutex;
  std::unique_lock held(mutex);
  std::atomic<bool> began;
  bool entered = false;
  Thread waiter([&] {
    began = true;
    entered = std::unique_lock(mutex).owns_lock();
    pthread_testcancel();
  });
  await(began);
  linger();
  pthread_cancel(waiter.handle());
  linger();
  held.unlock();
  EXPECT_EQ(waiter.join(), PTHREAD_CANCELED);
  EXPECT_TRUE(entered);
}

THREAD_TEST(Cancellation, ThatIsAsynchronousEndsAThreadThatComputes) {
  volatile sig_atomic_t spinning = 0;
  Thread spinner([&] {
    // NOLINTNEXTLINE(concurrency-thread-canceltype-asynchronous): this is what is under test.
    pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, nullptr);
    settle();
    while (true) spinning = 1;
  });
  until([&] { return spinning != 0; });
  EXPECT_TRUE(spinner.cancel());
}

}  // namespace
}  // namespace threads
