// cooperative() itself, and the sleeps, lookups and pthread calls inside it.
#include <netdb.h>
#include <poll.h>
#include <unistd.h>

#include <condition_variable>
#include <mutex>
#include <shared_mutex>

#include "hooks/fixture.hpp"

namespace hearth::test {
namespace {

HEARTH_HOOKED_SUITE(Cooperating, 1U);
HEARTH_HOOKED_SUITE(CooperatingWidely, 1U, 2U, 4U);

TEST_P(Cooperating, GivesTheValueOrTheExceptionAndNests) {
  const auto check = [] {
    EXPECT_EQ(cooperative([] { return cooperative([] { return 7; }); }).value(), 7);
    EXPECT_EQ(message_of<std::logic_error>(
                  [] { return cooperative([] { throw std::logic_error{"own"}; }); }),
              "own");
    const Deadline passed{0s};
    EXPECT_EQ(cooperative([] { ADD_FAILURE(); }).error(), std::errc::timed_out);
  };
  run(check);
  check();
}

TEST_P(Cooperating, OutsideItADeadlineMeansNothingToLibc) {
  run([] {
    const Deadline passed{0s};
    EXPECT_EQ(::usleep(100), 0);
    EXPECT_EQ(::poll(nullptr, 0, 1), 0);
  });
}

TEST_P(Cooperating, SleepsSuspendOnlyTheFiber) {
  run([] {
    const timespec hour{3600, 0};
    EXPECT_EQ(interrupted_outcome_of([&] { return ::nanosleep(&hour, nullptr); }), -ECANCELED);
    EXPECT_EQ(interrupted_outcome_of([] { return ::usleep(3'600'000'000); }), -ECANCELED);
    EXPECT_EQ(interrupted_outcome_of([] { return ::poll(nullptr, 0, -1); }), -ECANCELED);
    EXPECT_EQ(interrupted_outcome_of(
                  [&] { return ::clock_nanosleep(CLOCK_REALTIME, 0, &hour, nullptr); }),
              ECANCELED);
    const Clock::time_point began = Clock::now();
    cooperative([] { std::this_thread::sleep_for(3ms); }).value();
    EXPECT_GE(Clock::now() - began, 3ms);
  });
}

TEST_P(Cooperating, NamesAreLookedUp) {
  run([] {
    addrinfo* found = nullptr;
    EXPECT_EQ(
        cooperative([&] { return ::getaddrinfo("localhost", "80", nullptr, &found); }).value(), 0);
    ASSERT_NE(found, nullptr);
    ::freeaddrinfo(found);
  });
}

TEST_P(CooperatingWidely, TheThreadAndErrnoStayAsTheyWere) {
  run([] {
    Scope scope;
    for (int number = 1; number <= 32; ++number) {
      scope.spawn([number] {
        cooperative([number] {
          const pid_t thread = ::gettid();
          for (int i = 0; i < 50; ++i) {
            errno = number;
            ::usleep(20);
            ASSERT_EQ(errno, number);
            ASSERT_EQ(::gettid(), thread);
            compute_for(20us);
          }
        }).value();
      });
    }
    scope.join();
  });
}

// As the pool inside a driver is written.
class DriversPool {
 public:
  void use() {
    std::unique_lock lock{mutex_};
    returned_.wait(lock, [this] { return free_ > 0; });
    --free_;
    lock.unlock();
    ::usleep(50);
    lock.lock();
    ++free_;
    ++uses;
    returned_.notify_one();
  }

  int uses = 0;

 private:
  std::mutex mutex_;
  std::condition_variable returned_;
  int free_ = 2;
};

TEST_P(CooperatingWidely, FibersAndThreadsShareADriversOwnPool) {
  DriversPool pool;
  const auto use_often = [&] {
    for (int i = 0; i < 50; ++i) cooperative([&] { pool.use(); }).value();
  };
  {
    const std::jthread thread{use_often};
    run([&] {
      Scope scope;
      for (int i = 0; i < 15; ++i) scope.spawn(use_often);
      scope.join();
    });
  }
  EXPECT_EQ(pool.uses, 16 * 50);
}

TEST_P(Cooperating, AConditionsWaitEndsAtItsOwnTimeOrTheCallers) {
  run([] {
    std::mutex mutex;
    std::condition_variable never;
    const auto wait = [&] {
      const std::lock_guard lock{mutex};
      return ::pthread_cond_wait(never.native_handle(), mutex.native_handle());
    };
    EXPECT_EQ(interrupted_outcome_of(wait), ETIMEDOUT);
    cooperative([&] {
      std::unique_lock lock{mutex};
      EXPECT_FALSE(never.wait_for(lock, 1ms, [] { return false; }));
    }).value();
  });
}

template <class Lock>
void take_turns_across_waits() {
  Lock lock;
  int inside = 0;
  int turns = 0;
  Scope scope;
  for (int fiber = 0; fiber < 8; ++fiber) {
    scope.spawn([&] {
      for (int i = 0; i < 20; ++i) {
        cooperative([&] {
          const std::lock_guard guard{lock};
          EXPECT_EQ(++inside, 1);
          ::usleep(50);
          --inside;
          ++turns;
        }).value();
      }
    });
  }
  scope.join();
  EXPECT_EQ(turns, 8 * 20);
}

TEST_P(CooperatingWidely, ALockHeldAcrossAWaitHangsNoWorkerAndAdmitsNoOtherFiber) {
  run(take_turns_across_waits<std::mutex>);
  run(take_turns_across_waits<std::recursive_mutex>);
  run(take_turns_across_waits<std::shared_mutex>);
}

HEARTH_HOOKED_SUITE(CooperatingAcross, 2U);

template <class Work>
Task<void> cooperate_on(unsigned worker, Work work) {
  return spawn({.worker = worker}, [work] { cooperative(work).value(); });
}

TEST_P(CooperatingAcross, AHolderInOneOfHearthsOwnWaitsHangsNoWorker) {
  run([] {
    std::array<std::shared_mutex, 2> locks;
    WaitGroup held{2};
    WaitGroup wanted{2};
    std::vector<Task<void>> tasks;
    for (const unsigned worker : {0U, 1U}) {
      tasks.push_back(cooperate_on(worker, [&, worker] {
        const std::shared_lock lock{locks.at(worker)};
        held.done();
        wanted.wait().value();
        this_fiber::sleep_for(2ms);
      }));
      tasks.push_back(cooperate_on(worker, [&, worker] {
        held.wait().value();
        wanted.done();
        const std::lock_guard lock{locks.at(1 - worker)};
      }));
    }
    for (Task<void>& task : tasks) task.join();
  });
}

TEST_P(CooperatingAcross, AFreeLockCanBeHadThoughTheFirstInLineIsOnAStuckWorker) {
  run([] {
    std::mutex mutex;
    Event is_held;
    Event is_wanted;
    std::atomic<bool> is_stuck = false;
    std::atomic<bool> is_over = false;
    Task<void> holder = cooperate_on(1, [&] {
      std::unique_lock lock{mutex};
      is_held.set();
      while (!is_stuck) ::usleep(100);
      lock.unlock();
      lock.lock();
      is_over = true;
    });
    Task<void> first = cooperate_on(0, [&] {
      is_held.wait().value();
      is_wanted.set();
      const std::lock_guard lock{mutex};
    });
    spawn({.worker = 0}, [&] {
      is_wanted.wait().value();
      is_stuck = true;
      hold_until(is_over);
    }).join();
    holder.join();
    first.join();
  });
}

TEST_P(Cooperating, AReaderPassesAWriterThatIsWaitingAsOnThreads) {
  run([] {
    std::shared_mutex mutex;
    cooperative([&] {
      std::shared_lock first{mutex};
      Task<void> writer = cooperate_on(0, [&] { const std::lock_guard lock{mutex}; });
      ::usleep(1000);
      cooperate_on(0, [&] { const std::shared_lock second{mutex}; }).join();
      first.unlock();
      writer.join();
    }).value();
  });
}

TEST_P(Cooperating, AFiberOutsideMayWaitForALockThatOneInsideHolds) {
  run([] {
    const SocketPair pair;
    std::mutex mutex;
    char byte = 0;
    const auto read_under_lock = [&] {
      const std::lock_guard lock{mutex};
      return ::read(pair.near.get(), &byte, 1);
    };
    EXPECT_EQ(outcome_of(read_under_lock,
                         [&] {
                           const Task<long> writer =
                               spawn([&] { return ::write(pair.far.get(), "x", 1); });
                           const std::lock_guard lock{mutex};
                           EXPECT_EQ(byte, 'x');
                         }),
              1);
  });
}

}  // namespace
}  // namespace hearth::test
