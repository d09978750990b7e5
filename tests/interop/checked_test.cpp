#include <gmock/gmock.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <functional>
#include <map>

#include "support/live.hpp"
#include "support/sandbox.hpp"
#include "support/sockets.hpp"

namespace hearth::test {
namespace {

class Checked : public Live {
 protected:
  void SetUp() override {
    Live::SetUp();
    if (IsSkipped()) return;
    Options checked = options();
    checked.checked = true;
    restart(checked);
  }
};
INSTANTIATE_TEST_SUITE_P(, Checked, on_workers(2U, 3U), testing::PrintToStringParamName());

long thread_number() { return ::syscall(SYS_gettid); }

TEST_P(Checked, EveryCallThatCanWaitEndsOnAnotherThread) {
  run([] {
    Mutex mutex;
    ConditionVariable condition;
    Semaphore permits{0};
    Channel<int> channel{1};
    Connection tcp;
    const Home home;
    std::array<std::byte, 1> byte{};
    std::array<std::byte, 2> pair{};
    Task<void> helper;
    const auto soon = [&](auto act) {
      helper = spawn([act] {
        this_fiber::sleep_for(200us);
        act();
      });
    };
    struct Call {
      std::function<void()> prepare;
      std::function<void()> make;
    };
    const auto nothing = [] {};
    const std::map<std::string, Call> calls{
        {"yield", {nothing, this_fiber::yield}},
        {"maybe_yield", {nothing, this_fiber::maybe_yield}},
        {"sleep", {nothing, [] { this_fiber::sleep_for(10us); }}},
        {"no sleep", {nothing, [] { this_fiber::sleep_for(0s); }}},
        {"free lock", {nothing, [&] { const std::lock_guard lock{mutex}; }}},
        {"held lock",
         {[&] {
            helper = spawn([&] {
              const std::lock_guard lock{mutex};
              permits.release();
              this_fiber::sleep_for(200us);
            });
            permits.acquire().value();
          },
          [&] { const std::lock_guard lock{mutex}; }}},
        {"condition",
         {[&] { mutex.lock(); },
          [&] {
            std::unique_lock lock{mutex, std::adopt_lock};
            condition.wait_for(lock, 10us);
          }}},
        {"permit", {[&] { soon([&] { permits.release(); }); }, [&] { permits.acquire(); }}},
        {"ready message", {[&] { channel.send(1); }, [&] { channel.recv(); }}},
        {"late message", {[&] { soon([&] { channel.send(1); }); }, [&] { channel.recv(); }}},
        {"no message", {nothing, [&] { channel.try_recv(); }}},
        {"read",
         {[&] { soon([&] { tcp.far.write_all(bytes("x")); }); }, [&] { tcp.near.read(byte); }}},
        {"read in two parts",
         {[&] {
            soon([&] {
              tcp.far.write_all(bytes("x"));
              this_fiber::sleep_for(200us);
              tcp.far.write_all(bytes("y"));
            });
          },
          [&] { tcp.near.read_exact(pair); }}},
        {"write", {nothing, [&] { tcp.near.write(byte); }}},
        {"join", {nothing, [] { spawn(this_fiber::yield).join(); }}},
        {"blocking", {nothing, [] { blocking([] {}); }}},
        {"visit", {nothing, [&] { home.visit([] {}); }}},
    };
    for (const auto& [name, call] : calls) {
      for (int i = 0; i < 20; ++i) {
        call.prepare();
        const long before = thread_number();
        call.make();
        ASSERT_NE(thread_number(), before) << name;
      }
    }
  });
}

TEST_P(Checked, APinnedFiberStays) {
  run([] {
    const PinGuard pin;
    const long before = thread_number();
    this_fiber::sleep_for(10us);
    EXPECT_EQ(thread_number(), before);
  });
}

TEST_P(Checked, ErrnoDoesNotSurviveAWait) {
  run([] {
    const int* address = &errno;
    ASSERT_EQ(::close(-1), -1);
    this_fiber::maybe_yield();
    EXPECT_NE(errno, EBADF);
    // It is another thread's by now, and that thread has nothing to run.
    if (!sanitized()) {
      EXPECT_NE(*static_cast<const volatile int*>(address), EBADF);
    }
  });
}

TEST_P(Checked, AMutexThatChangesHandsIsNotReported) {
  Mutex mutex;
  int count = 0;
  const auto add = [&] {
    for (int i = 0; i < 200; ++i) {
      const std::lock_guard lock{mutex};
      ++count;
    }
  };
  std::thread thread{add};
  std::array tasks{runtime().spawn(add), runtime().spawn(add)};
  for (Task<void>& task : tasks) task.join();
  thread.join();
  EXPECT_EQ(count, 600);
}

TEST_P(Checked, AConditionWorksWithAStandardMutex) {
  std::mutex mutex;
  ConditionVariable changed;
  int turn = 0;
  const auto play = [&](int own) {
    for (; own < 900; own += 3) {
      std::unique_lock lock{mutex};
      changed.wait(lock, [&] { return turn == own; }).value();
      ++turn;
      changed.notify_all();
    }
  };
  run([&] {
    Scope scope;
    for (int own = 0; own < 3; ++own) scope.spawn([&, own] { play(own); });
    scope.join();
  });
  EXPECT_EQ(turn, 900);
}

TEST(Checks, NameAFiberThatLocksItsOwnMutex) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto relock = [](bool tries_first) {
    ::setenv("HEARTH_CHECKED", "on", 1);  // NOLINT(concurrency-mt-unsafe)
    Runtime runtime;
    Mutex mutex;
    runtime
        .spawn({.name = "billing"},
               [&] {
                 tries_first ? static_cast<void>(mutex.try_lock()) : mutex.lock();
                 mutex.lock();
               })
        .join();
  };
  EXPECT_DEATH(relock(false), "locked again by its holder.*billing");
  EXPECT_DEATH(relock(true), "locked again by its holder.*billing");
}

TEST(Checks, NameAFiberThatAStandardMutexHasStopped) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto hold_across_a_wait = [] {
    const auto report = [](const FiberInfo& fiber) {
      std::cerr << fiber.name << '\n';
      std::_Exit(7);
    };
    Runtime runtime{Options{.workers = 2, .on_stall = report, .checked = true}};
    std::mutex mutex;
    const auto work = [&] {
      for (;; this_fiber::yield()) {
        const std::lock_guard lock{mutex};
        this_fiber::sleep_for(100us);
      }
    };
    const auto other = runtime.spawn({.name = "ledger"}, work);
    runtime.spawn({.name = "ledger"}, work).join();
  };
  EXPECT_EXIT(hold_across_a_wait(), testing::ExitedWithCode(7), "ledger");
}

}  // namespace
}  // namespace hearth::test
