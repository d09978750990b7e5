// Named pools for blocking calls.
#include <gmock/gmock.h>
#include <sys/wait.h>
#include <unistd.h>

#include <memory>
#include <stdexcept>
#include <vector>

#include "os/cpu_set.hpp"
#include "support/live.hpp"
#include "support/sandbox.hpp"

namespace hearth::test {
namespace {

constexpr std::errc queue_is_full = std::errc::resource_unavailable_try_again;

// A call that is at work, in no wait of hearth's, until this goes.
class Occupant {
 public:
  explicit Occupant(BlockingPool& pool)
      : thread_{[&pool](const std::stop_token& stop) {
          pool.run([&] { hold_until([&] { return stop.stop_requested(); }); }).value();
        }} {
    hold_until([&] { return pool.stats().running == 1; });
  }

 private:
  std::jthread thread_;
};

TEST(NamedPools, ReturnValuesResultsAndExceptions) {
  BlockingPool pool{{.name = "db"}};
  Runtime{{.workers = 1}}.run([&] {
    EXPECT_EQ(*pool.run([] { return std::make_unique<int>(4); }).value(), 4);
    EXPECT_EQ(pool.run([] { return Result<int>{std::errc::io_error}; }).error(),
              std::errc::io_error);
    EXPECT_THROW(pool.run([] { throw std::range_error{"far"}; }).value(), std::range_error);
    EXPECT_FALSE(pool.run(this_fiber::is_fiber).value());
  });
  EXPECT_EQ(pool.stats().completed, 4U);
  EXPECT_EQ(pool.name(), "db");
}

TEST(NamedPools, BadSettingsAreNamed) {
  using testing::HasSubstr;
  const auto refusal = [](const BlockingPoolOptions& options) {
    return message_of<std::invalid_argument>([&] { const BlockingPool pool{options}; });
  };
  EXPECT_THAT(refusal({}), HasSubstr("name has 0 bytes"));
  EXPECT_THAT(refusal({.name = std::string(257, 'x')}), HasSubstr("name has 257 bytes"));
  EXPECT_THAT(refusal({.name = "default"}), HasSubstr("name is \"default\""));
  EXPECT_THAT(refusal({.name = "db", .threads = 0}), HasSubstr("threads is 0"));
}

TEST(NamedPools, AFullOneRefusesAtOnceAndHoldsUpNoOther) {
  BlockingPool slow{{.name = "slow", .threads = 1, .max_queued = 1}};
  BlockingPool quick{{.name = "quick", .threads = 1}};
  Runtime runtime{{.workers = 1, .blocking_threads = 1}};
  const Occupant occupant{slow};
  auto queued = runtime.spawn([&] { return slow.run([] { ADD_FAILURE(); }); });
  hold_until([&] { return slow.stats().queued == 1; });
  runtime.run([&] {
    EXPECT_EQ(slow.run([] { ADD_FAILURE(); }).error(), queue_is_full);
    EXPECT_TRUE(quick.run([] {}) && blocking([] {}));
  });
  const std::string text = runtime.prometheus_text();
  for (const char* line :
       {R"(thread_limit{pool="slow"} 1)", R"(threads{pool="slow"} 1)", R"(running{pool="slow"} 1)",
        R"(queued{pool="slow"} 1)", R"(refused_total{pool="slow"} 1)",
        R"(completed_total{pool="slow"} 0)", R"(completed_total{pool="quick"} 1)",
        R"(completed_total{pool="default"} 1)", R"(withdrawn_total{pool="slow"} 0)"}) {
    EXPECT_THAT(text, testing::HasSubstr(std::string{"\nhearth_blocking_"} + line + "\n"));
  }
  const auto queued_before = slow.stats().time_queued;
  queued.cancel();
  EXPECT_EQ(queued.join().error(), std::errc::operation_canceled);
  EXPECT_EQ(slow.stats().withdrawn, 1U);
  EXPECT_GT(slow.stats().time_queued, queued_before);
  const Deadline limit{1ms};  // there is room again, and a plain thread's wait is bounded too
  EXPECT_EQ(slow.run([] { ADD_FAILURE(); }).error(), std::errc::timed_out);
}

TEST(NamedPools, WithNoQueueACallRunsAtOnceOrIsRefused) {
  BlockingPool pool{{.name = "db", .threads = 1, .max_queued = 0}};
  for (int i = 0; i < 200; ++i) ASSERT_TRUE(pool.run([] {}));
  const Occupant occupant{pool};
  EXPECT_EQ(pool.run([] {}).error(), queue_is_full);
}

TEST(NamedPools, ALoopOfRefusedCallsLetsOtherFibersRun) {
  BlockingPool pool{{.name = "db", .threads = 1, .max_queued = 0}};
  auto occupant = std::make_unique<Occupant>(pool);
  Runtime{{.workers = 1}}.run([&] {
    const auto other = spawn([&] { occupant.reset(); });
    while (!pool.run([] {})) {
    }
  });
}

TEST(NamedPools, TheLimitHoldsAcrossRuntimesAndPlainThreads) {
  BlockingPool pool{{.name = "db", .threads = 1}};
  std::atomic<int> inside = 0;
  const auto calls = [&] {
    const auto alone = [&] {
      EXPECT_EQ(++inside, 1);
      std::this_thread::sleep_for(50us);
      --inside;
    };
    for (int i = 0; i < 50; ++i) pool.run(alone).value();
  };
  for (int round = 0; round < 2; ++round) {
    Runtime first{{.workers = 1}};
    Runtime second{{.workers = 1}};
    const std::jthread thread{calls};
    Task<void> task = first.spawn(calls);
    second.run(calls);
    task.join();
  }
  EXPECT_EQ(pool.stats().completed, 300U);
}

TEST(NamedPools, ThreadsDoNotInheritAWorkersPin) {
  const auto own_cpus = [] { return detail::os::CpuSet::of(0); };
  Runtime{{.workers = 1, .pin = true}}.run([&, all = own_cpus()] {
    BlockingPool pool{{.name = "db"}};
    EXPECT_TRUE(pool.run(own_cpus).value() == all);
  });
}

// With no queue, a call that was taken for a stranger's would be refused.
TEST(NamedPools, ACallLendsItsPlaceThroughOtherPools) {
  BlockingPool outer{{.name = "outer", .threads = 1, .max_queued = 0}};
  BlockingPool inner{{.name = "inner", .threads = 1, .max_queued = 0}};
  Runtime runtime{{.workers = 1}};
  const std::function<Result<int>(int)> nest = [&](int depth) -> Result<int> {
    if (depth == 0) return 7;
    return (depth % 2 == 0 ? outer : inner).run([&] {
      return depth % 3 == 0 ? nest(depth - 1) : runtime.run([&] { return nest(depth - 1); });
    });
  };
  EXPECT_EQ(nest(8), 7);
}

TEST(NamedPools, AnotherPoolsDescendantIsAStranger) {
  BlockingPool full{{.name = "full", .threads = 1, .max_queued = 0}};
  BlockingPool other{{.name = "other"}};
  const Occupant occupant{full};
  EXPECT_EQ(other.run([&] { return full.run([] {}); }).error(), queue_is_full);
}

TEST(NamedPools, CallsInFlightOutliveTheirPool) {
  auto pool = std::make_unique<BlockingPool>(BlockingPoolOptions{.name = "db", .threads = 1});
  Runtime runtime{{.workers = 1}};
  std::atomic<bool> is_gone = false;
  auto running = runtime.spawn([&] { return pool->run([&] { hold_until(is_gone); }); });
  hold_until([&] { return pool->stats().running == 1; });
  auto queued = runtime.spawn([&] { return pool->run([] { return 2; }); });
  hold_until([&] { return pool->stats().queued == 1; });
  pool.reset();
  is_gone = true;
  EXPECT_TRUE(running.join());
  EXPECT_EQ(queued.join(), 2);
  EXPECT_THAT(runtime.prometheus_text(), testing::Not(testing::HasSubstr("\"db\"")));
}

TEST(NamedPools, AForkedChildStartsAfresh) {
  if (sanitized() || emulated()) GTEST_SKIP() << "the child of threads could start none";
  BlockingPool pool{{.name = "db", .threads = 1, .max_queued = 0}};
  const Occupant occupant{pool};
  const pid_t child = ::fork();
  if (child == 0)
    ::_exit(pool.stats().running == 0 && pool.run([] {}) && pool.stats().completed == 1 ? 0 : 1);
  int outcome = -1;
  ::waitpid(child, &outcome, 0);
  EXPECT_EQ(outcome, 0);
}

TEST(NamedPoolsDeathTest, ExitWorksInACallOfAStaticOne) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto program = [] {
    static Runtime runtime{{.workers = 1}};
    static BlockingPool pool{{.name = "db"}};
    runtime.run([] { return pool.run([] { std::exit(7); }); });  // NOLINT(concurrency-mt-unsafe)
  };
  EXPECT_EXIT(program(), testing::ExitedWithCode(7), "");
}

TEST(NamedPoolsDeathTest, ACallWorksAfterTheThreadsLocalsHaveGone) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto program = [] {
    static BlockingPool pool{{.name = "db"}};
    static const FiberLocal<int> first;
    static const FiberLocal<int> second;
    pool.run([] { *first = 100; }).value();
    std::atexit([] {
      pool.run([] { *first += 3, *second += 4; }).value();
      std::_Exit(*first + *second);
    });
    std::exit(0);  // NOLINT(concurrency-mt-unsafe)
  };
  EXPECT_EXIT(program(), testing::ExitedWithCode(7), "");
}

}  // namespace
}  // namespace hearth::test
