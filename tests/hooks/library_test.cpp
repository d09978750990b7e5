// What libraries wait in besides sockets and mutexes, inside cooperative().
#include <semaphore.h>
#include <sys/file.h>

#include <future>
#include <latch>
#include <mutex>
#include <semaphore>
#include <shared_mutex>

#include "hooks/fixture.hpp"
#include "support/sandbox.hpp"
#include "support/scratch.hpp"

namespace hearth::test {
namespace {

HEARTH_HOOKED_SUITE(Libraries, 1U);

// Each fiber that has arrived is waiting by the time that the first goes on, on one worker.
TEST_P(Libraries, FibersThatMeetInAStaticsInitialiserAllGetItsValue) {
  in_own_process([this] {
    run([] {
      std::latch arrived{3};
      int runs = 0;
      const auto connect = [&] {
        arrived.wait();
        return ++runs;
      };
      cooperate_together(3, [&](int /*number*/) {
        arrived.count_down();
        static const int connection = connect();
        EXPECT_EQ(connection, 1);
      });
      EXPECT_EQ(runs, 1);
    });
  });
}

TEST_P(Libraries, AnotherFiberTakesOverACallOnceThatThrowsAfterAWait) {
  run([] {
    std::once_flag once;
    std::latch arrived{3};
    int tries = 0;
    int failures = 0;
    const auto connect = [&] {
      arrived.wait();
      if (++tries == 1) throw std::runtime_error{"refused"};
    };
    cooperate_together(3, [&](int /*number*/) {
      arrived.count_down();
      if (message_of<std::runtime_error>([&] { std::call_once(once, connect); }) == "refused")
        ++failures;
    });
    EXPECT_EQ(tries, 2);
    EXPECT_EQ(failures, 1);
  });
}

TEST_P(Libraries, AFutureIsMadeReadyByAFiberOrByAThread) {
  run([] {
    std::promise<long> promise;
    std::future<long> future = promise.get_future();
    EXPECT_EQ(cooperative([&] { return future.wait_for(1ms); }).value(),
              std::future_status::timeout);
    EXPECT_EQ(outcome_of([&] { return future.get(); }, [&] { promise.set_value(7); }), 7);

    Channel<long> answer{0};
    const auto ask_a_thread = [&] {
      return std::async(std::launch::async, [&] { return answer.recv().value(); }).get();
    };
    EXPECT_EQ(outcome_of(ask_a_thread, [&] { answer.send(8).value(); }), 8);
  });
}

TEST_P(Libraries, SemaphoresAndAtomicsWaitAsFibers) {
  run([] {
    sem_t posix;
    ::sem_init(&posix, 0, 0);
    EXPECT_EQ(outcome_of([&] { return ::sem_wait(&posix); }, [&] { ::sem_post(&posix); }), 0);
    ::sem_destroy(&posix);

    std::binary_semaphore standard{0};
    EXPECT_EQ(outcome_of([&] { return standard.try_acquire_for(1ms) ? 1 : 0; }), 0);
    EXPECT_EQ(outcome_of([&] { return standard.try_acquire_for(forever) ? 1 : 0; },
                         [&] { standard.release(); }),
              1);

    std::atomic<int> word = 0;
    const auto watch = [&] {
      word.wait(0);
      return word.load();
    };
    const auto change = [&] {
      word = 5;
      word.notify_one();
    };
    EXPECT_EQ(outcome_of(watch, change), 5);
  });
}

template <class Lock>
void wait_for_a_suspended_holder() {
  Lock lock;
  Event is_held;
  Event may_go;
  Task<void> holder = spawn([&] {
    cooperative([&] {
      const std::unique_lock held{lock, forever};
      is_held.set();
      may_go.wait().value();
    }).value();
  });
  is_held.wait().value();
  const auto within = [&](auto limit) {
    return [&lock, limit] { return std::unique_lock{lock, limit}.owns_lock() ? 1 : 0; };
  };
  EXPECT_EQ(outcome_of(within(1ms)), 0);
  EXPECT_EQ(outcome_of(within(forever), [&] { may_go.set(); }), 1);
  holder.join();
}

TEST_P(Libraries, ATimedLockEndsAtItsTimeOrWhenTheHolderLetsGo) {
  run(wait_for_a_suspended_holder<std::timed_mutex>);
  run(wait_for_a_suspended_holder<std::recursive_timed_mutex>);
  run(wait_for_a_suspended_holder<std::shared_timed_mutex>);
}

TEST_P(Libraries, AFiberOwnsEveryOneOfManyRecursiveLocks) {
  run([] {
    std::array<std::recursive_mutex, 200> stripes;
    const auto count_free = [&] {
      return std::ranges::count_if(stripes, [](std::recursive_mutex& stripe) {
        return std::unique_lock{stripe, std::try_to_lock}.owns_lock();
      });
    };
    cooperative([&] {
      const std::vector<std::unique_lock<std::recursive_mutex>> held(stripes.begin(),
                                                                     stripes.end());
      EXPECT_EQ(spawn([&] { return outcome_of(count_free); }).join(), 0);
      EXPECT_EQ(count_free(), 200);
    }).value();
    EXPECT_EQ(outcome_of(count_free), 200);
  });
}

TEST_P(Libraries, ADeadlineDoesNotBreakIntoALock) {
  run([] {
    std::mutex mutex;
    bool is_inside = false;
    cooperate_together(2, [&](int /*number*/) {
      const Deadline passed{0s};
      const std::lock_guard lock{mutex};
      EXPECT_FALSE(std::exchange(is_inside, true));
      const Shield shield;
      ::usleep(3000);
      is_inside = false;
    });
  });
}

TEST_P(Libraries, FibersTakeTurnsAtALockedFile) {
  const Scratch directory;
  const std::string path = directory.path() / "count";
  std::ofstream{path} << '0';
  run([&] {
    cooperate_together(4, [&](int /*number*/) {
      const Fd file{::open(path.c_str(), O_RDWR | O_CLOEXEC)};
      ASSERT_EQ(::flock(file.get(), LOCK_EX), 0);
      char count = 0;
      ASSERT_EQ(::read(file.get(), &count, 1), 1);
      ::usleep(1000);
      ++count;
      EXPECT_EQ(::pwrite(file.get(), &count, 1, 0), 1);
    });
  });
  EXPECT_EQ(std::ifstream{path}.get(), '4');
}

TEST_P(Libraries, AFileIsWrittenWholeThoughTheDeadlineHasPassed) {
  const Scratch directory;
  const std::string path = directory.path() / "log";
  const std::string text(std::size_t{4} << 20U, 'x');
  run([&] {
    cooperative([&] {
      const Deadline passed{0s};
      EXPECT_TRUE((std::ofstream{path} << text << std::flush).good());
    }).value();
  });
  EXPECT_EQ(std::filesystem::file_size(path), text.size());
}

}  // namespace
}  // namespace hearth::test
