// Locks, and the other ways in which threads wait for each other.
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <future>
#include <latch>
#include <memory>
#include <shared_mutex>

#include "fixture.hpp"

namespace threads {
namespace {

struct MutexKind {
  const char* name;
  int (*set)(pthread_mutexattr_t*, int);
  int value;
};

constexpr MutexKind recursive{"Recursive", pthread_mutexattr_settype, PTHREAD_MUTEX_RECURSIVE};
constexpr MutexKind checked{"Checked", pthread_mutexattr_settype, PTHREAD_MUTEX_ERRORCHECK};
constexpr MutexKind robust{"Robust", pthread_mutexattr_setrobust, PTHREAD_MUTEX_ROBUST};
constexpr MutexKind inheriting{"Inheriting", pthread_mutexattr_setprotocol, PTHREAD_PRIO_INHERIT};
constexpr MutexKind shared{"Shared", pthread_mutexattr_setpshared, PTHREAD_PROCESS_SHARED};

struct Mutex {
  Mutex(std::initializer_list<MutexKind> kinds) {
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    for (const MutexKind& kind : kinds) EXPECT_EQ(kind.set(&attributes, kind.value), 0);
    EXPECT_EQ(pthread_mutex_init(&raw, &attributes), 0);
  }
  void lock() { EXPECT_EQ(pthread_mutex_lock(&raw), 0); }
  void unlock() { EXPECT_EQ(pthread_mutex_unlock(&raw), 0); }

  pthread_mutex_t raw{};
};

// The holder waits between its read and its write, so a second holder would lose an update.
template <class Lock>
void add_slowly(Lock& lock, int& total) {
  for (int turn = 0; turn < 10; ++turn) {
    const std::lock_guard guard(lock);
    const int seen = total;
    settle();
    total = seen + 1;
  }
}

template <class Lock>
void expect_exclusion(Lock& lock) {
  int total = 0;
  on_threads(4, [&](int) { add_slowly(lock, total); });
  EXPECT_EQ(total, 40);
}

// On each clock, the wait must time out, and not before its deadline.
void expect_timeouts(const std::function<int(clockid_t, const timespec*)>& wait) {
  for (const clockid_t clock : {CLOCK_REALTIME, CLOCK_MONOTONIC}) {
    on_thread([&] {
      const auto deadline = now(clock) + 2ms;
      const timespec limit = to_timespec(deadline);
      EXPECT_EQ(wait(clock, &limit), ETIMEDOUT) << "clock " << clock;
      EXPECT_GE(now(clock), deadline);
    });
  }
}

class EachMutex : public testing::TestWithParam<MutexKind> {
 protected:
  Mutex mutex{GetParam()};
};

INSTANTIATE_TEST_SUITE_P(
    , EachMutex,
    testing::Values(MutexKind{"Normal", pthread_mutexattr_settype, PTHREAD_MUTEX_NORMAL},
                    MutexKind{"Adaptive", pthread_mutexattr_settype, PTHREAD_MUTEX_ADAPTIVE_NP},
                    recursive, checked, robust, inheriting, shared),
    [](const auto& kind) { return kind.param.name; });

TEST_P(EachMutex, AdmitsOneThreadAtATime) { expect_exclusion(mutex); }

TEST_P(EachMutex, TimesOutWhileAnotherThreadHoldsIt) {
  on_thread([&] {
    const std::lock_guard guard(mutex);
    expect_timeouts([&](clockid_t clock, const timespec* limit) {
      return pthread_mutex_clocklock(&mutex.raw, clock, limit);
    });
  });
}

TEST_P(EachMutex, GuardsAConditionThatPassesATurnRound) {
  std::condition_variable_any changed;
  int turn = 0;
  on_threads(4, [&](int index) {
    for (int round = 0; round < 10; ++round) {
      std::unique_lock lock(mutex);
      changed.wait(lock, [&] { return turn % 4 == index; });
      ++turn;
      changed.notify_all();
    }
  });
  EXPECT_EQ(turn, 40);
}

THREAD_TEST(Mutexes, KnowTheirOwnerAfterAWait) {
  for (const MutexKind& kind : {recursive, checked}) {
    Mutex mutex{kind};
    const std::lock_guard guard(mutex);
    on_thread([&] { EXPECT_EQ(pthread_mutex_unlock(&mutex.raw), EPERM); });
    const bool nests = kind.value == PTHREAD_MUTEX_RECURSIVE;
    EXPECT_EQ(pthread_mutex_lock(&mutex.raw), nests ? 0 : EDEADLK);
    if (nests) mutex.unlock();
  }
}

THREAD_TEST(Mutexes, ARobustOneTellsItsWaiterThatTheOwnerDied) {
  const auto expect_news = [](Mutex&& mutex) {
    std::atomic<bool> held;
    const Thread owner([&] {
      mutex.lock();
      held = true;
      linger();
    });
    await(held);
    EXPECT_EQ(pthread_mutex_lock(&mutex.raw), EOWNERDEAD);
    EXPECT_EQ(pthread_mutex_consistent(&mutex.raw), 0);
    mutex.unlock();
  };
  expect_news({robust});
  expect_news({robust, inheriting});
}

THREAD_TEST(Mutexes, ASharedMutexAndSemaphoreWorkBetweenProcesses) {
  struct Page {
    Mutex mutex{shared};
    sem_t finished{};
    int total = 0;
  };
  auto* const page =
      new (mmap(nullptr, sizeof(Page), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0))
          Page;
  sem_init(&page->finished, 1, 0);
  const pid_t child = must(fork());
  add_slowly(page->mutex, page->total);
  if (child == 0) {
    linger();
    _exit(sem_post(&page->finished));
  }
  EXPECT_EQ(sem_wait(&page->finished), 0);
  EXPECT_EQ(page->total, 20);
  waitpid(child, nullptr, 0);
  munmap(page, sizeof(Page));
}

TEST(ReadWriteLock, AdmitsOneWriterOrAllReaders) {
  std::shared_mutex mutex;
  expect_exclusion(mutex);
  std::latch all_inside(4);
  on_threads(4, [&](int) {
    const std::shared_lock lock(mutex);
    all_inside.arrive_and_wait();
    EXPECT_FALSE(mutex.try_lock());
  });
}

THREAD_TEST(TimedWaits, OfAReadWriteLockEnd) {
  pthread_rwlock_t lock = PTHREAD_RWLOCK_INITIALIZER;
  pthread_rwlock_wrlock(&lock);
  expect_timeouts(std::bind_front(pthread_rwlock_clockrdlock, &lock));
  expect_timeouts(std::bind_front(pthread_rwlock_clockwrlock, &lock));
  pthread_rwlock_unlock(&lock);
}

TEST(TimedWaits, OfAConditionEnd) {
  expect_timeouts([](clockid_t clock, const timespec* limit) {
    pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
    Mutex mutex{checked};
    const std::lock_guard guard(mutex);
    return pthread_cond_clockwait(&condition, &mutex.raw, clock, limit);
  });
}

TEST(TimedWaits, OfASemaphoreEnd) {
  sem_t semaphore{};
  sem_init(&semaphore, 0, 0);
  expect_timeouts([&](clockid_t clock, const timespec* limit) {
    return sem_clockwait(&semaphore, clock, limit) == 0 ? 0 : errno;
  });
}

THREAD_TEST(TimedWaits, OfAJoinEnd) {
  std::latch finish(1);
  const Thread waiter([&] { finish.wait(); });
  expect_timeouts(std::bind_front(pthread_clockjoin_np, waiter.handle(), nullptr));
  finish.count_down();
}

TEST(Barrier, HoldsEachRoundAndNamesOneSerialThread) {
  pthread_barrier_t barrier;
  pthread_barrier_init(&barrier, nullptr, 8);
  std::atomic<int> arrived;
  std::atomic<int> serial;
  on_threads(8, [&](int) {
    for (int round = 1; round <= 20; ++round) {
      ++arrived;
      if (pthread_barrier_wait(&barrier) != 0) ++serial;
      EXPECT_GE(arrived, 8 * round);
    }
  });
  EXPECT_EQ(serial, 20);
}

// The timeouts race with the posts, and a wakeup that goes to one that is leaving must not be lost.
TEST(Semaphores, GiveEachPostToOneWaiter) {
  sem_t semaphore{};
  sem_init(&semaphore, 0, 0);
  const auto post = [&] {
    settle();
    return sem_post(&semaphore);
  };
  const auto take = [&] { return sem_wait(&semaphore); };
  const auto take_hastily = [&] {
    const timespec limit = after(50us, CLOCK_REALTIME);
    return sem_timedwait(&semaphore, &limit);
  };
  const std::array<std::function<int()>, 4> roles{post, post, take, take_hastily};
  on_threads(8, [&](int index) {
    for (int done = 0; done < 50;) done += roles.at(static_cast<size_t>(index % 4))() == 0 ? 1 : 0;
  });
  EXPECT_EQ(sem_trywait(&semaphore), -1);
}

TEST(Once, HoldsTheOthersUntilTheFirstHasFinished) {
  std::once_flag once;
  int runs = 0;
  on_threads(4, [&](int) {
    std::call_once(once, [&] {
      linger();
      ++runs;
    });
    EXPECT_EQ(runs, 1);
  });
}

TEST(Once, AStaticIsBuiltByOneThreadWhileTheOthersWait) {
  static std::atomic<int> builders;
  on_threads(4, [](int) {
    static const int built = ++builders + nap(2ms);
    EXPECT_EQ(built, 1);
  });
}

THREAD_TEST(Future, TimesOutAndThenCarriesAValue) {
  std::promise<int> promise;
  auto doubled = std::async(std::launch::async, [&] { return 2 * promise.get_future().get(); });
  EXPECT_EQ(doubled.wait_for(1ms), std::future_status::timeout);
  EXPECT_EQ(doubled.wait_until(std::chrono::system_clock::now() + 1ms),
            std::future_status::timeout);
  promise.set_value(21);
  EXPECT_EQ(doubled.get(), 42);
}

TEST(AtomicWait, PassesATurnBackAndForth) {
  std::atomic<int> turn;
  on_threads(2, [&](int index) {
    for (int mine = index; mine < 40; mine += 2) {
      turn.wait(mine - 1);
      settle();  // This outlasts the other thread's spinning.
      EXPECT_EQ(turn++, mine);
      turn.notify_one();
    }
  });
}

THREAD_TEST(Futex, AWaiterIsFoundByACallWhoseSecondWordIsInSharedMemory) {
  void* shared_word = mmap(nullptr, 4, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  for (const int operation : {FUTEX_CMP_REQUEUE, FUTEX_WAKE_OP}) {
    int word = 0;
    const Thread waiter([&] { EXPECT_EQ(syscall(SYS_futex, &word, FUTEX_WAIT, 0, nullptr), 0); });
    until([&] { return syscall(SYS_futex, &word, operation, 1, 1L, shared_word, 0) == 1; });
  }
  munmap(shared_word, 4);
}

TEST(Spinning, TheHolderOfASpinLockMayWait) {
  struct SpinLock {
    SpinLock() { pthread_spin_init(&raw, PTHREAD_PROCESS_PRIVATE); }
    void lock() { pthread_spin_lock(&raw); }
    void unlock() { pthread_spin_unlock(&raw); }
    pthread_spinlock_t raw{};
  } lock;
  expect_exclusion(lock);
}

THREAD_TEST(Spinning, AThreadThatItWakesRunsThoughTheWakerSpins) {
  const Channel channel(Kind::pipe);
  std::atomic<bool> answered;
  const Thread reader([&] {
    EXPECT_EQ(channel.get(), 'x');
    answered = true;
  });
  linger();
  channel.put();
  spin_until(answered);
}

THREAD_TEST(Spinning, MoreSpinnersThanCpusLeaveRoomForASleeper) {
  std::atomic<int> started;
  std::atomic<int> finished;
  std::atomic<bool> stop;
  {
    const Crowd spinners(more_than_cpus(), [&](int) {
      ++started;
      spin_until(stop);
      ++finished;
    });
    until([&] { return started == more_than_cpus(); });
    linger();
    stop = true;
  }
  EXPECT_EQ(finished, more_than_cpus());
}

THREAD_TEST(Spinning, ThreadsThatYieldLeaveRoomForASleeper) {
  std::atomic<bool> stop;
  const Crowd yielders(more_than_cpus(), [&](int) {
    while (!stop) ASSERT_EQ(sched_yield(), 0);
  });
  linger();
  stop = true;
}

}  // namespace
}  // namespace threads
