// Keeping a runtime's descriptors out of a program's way.
#include "os/own_descriptors.hpp"

#include <sys/wait.h>

#include <climits>
#include <latch>
#include <set>

#include "os/cpu_quota.hpp"
#include "os/thread.hpp"
#include "support/live.hpp"
#include "support/sandbox.hpp"
#include "support/scratch.hpp"
#include "support/sockets.hpp"

namespace hearth::test {
namespace {

namespace own = detail::os::own_descriptors;

std::set<int> open_numbers() {
  std::set<int> numbers;
  for (int fd = 0; fd < 2 * FD_SETSIZE; ++fd) {
    if (::fcntl(fd, F_GETFD) >= 0) numbers.insert(fd);
  }
  return numbers;
}

std::set<int> recorded_numbers() {
  std::set<int> numbers;
  for (auto fd = own::first_from(0); fd; fd = own::first_from(*fd + 1)) numbers.insert(*fd);
  return numbers;
}

bool set_soft_limit(rlim_t descriptors) {
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = descriptors;
  return ::setrlimit(RLIMIT_NOFILE, &limit) == 0;
}

detail::os::Fd adopt_another() { return detail::os::make_eventfd(); }

int lowest_free() { return detail::os::Fd{::dup(STDERR_FILENO)}.get(); }

TEST(OwnNumbers, StayLowUnlessAskedAndAreRecordedUntilClosed) {
  in_own_process([] {
    const int lowest = lowest_free();
    EXPECT_EQ(adopt_another().get(), lowest);
    own::keep_high();
    detail::os::Fd high = adopt_another();
    const int number = high.get();
    EXPECT_EQ(lowest_free(), lowest);
    EXPECT_EQ(own::first_from(lowest), number);
    high = {};
    EXPECT_FALSE(own::contains(number));
    EXPECT_EQ(own::first_from(INT_MAX), std::nullopt);
  });
}

TEST(OwnNumbers, FitAnFdSetThoughThreadsTakeThemTogether) {
  in_own_process([] {
    ASSERT_TRUE(set_soft_limit(rlim_t{2} * FD_SETSIZE));
    own::keep_high();
    const auto take_many = [] {
      for (int i = 0; i < scaled(50'000); ++i) ASSERT_LT(adopt_another().get(), FD_SETSIZE);
    };
    const std::jthread other{take_many};
    take_many();
  });
}

TEST(OwnNumbers, GoDownFromTheLimitAndPassOverTheProgramsOwn) {
  in_own_process([] {
    ASSERT_TRUE(set_soft_limit(200));
    own::keep_high();
    const detail::os::Fd programs{::dup2(STDERR_FILENO, 198)};
    const std::array adopted{adopt_another(), adopt_another()};
    EXPECT_EQ(recorded_numbers(), (std::set{197, 199}));
    EXPECT_EQ(::fcntl(adopted[0].get(), F_GETFD), FD_CLOEXEC);
  });
}

TEST(OwnNumbers, OutgrowAnFdSetOnlyWhenItsUpperHalfIsFull) {
  in_own_process([] {
    ASSERT_TRUE(set_soft_limit(FD_SETSIZE + 1));
    own::keep_high();
    std::vector<detail::os::Fd> adopted;
    for (int number = FD_SETSIZE - 1; number >= FD_SETSIZE / 2; --number)
      ASSERT_EQ(adopted.emplace_back(adopt_another()).get(), number);
    EXPECT_EQ(adopted.emplace_back(adopt_another()).get(), FD_SETSIZE);
    const int lowest = lowest_free();
    EXPECT_EQ(adopted.emplace_back(adopt_another()).get(), lowest);
    EXPECT_TRUE(own::contains(lowest));
  });
}

TEST(OwnNumbers, LetTheQuotaBeReadWithNoneFree) {
  if (sanitized()) GTEST_SKIP() << "the sanitizers need descriptors of their own";
  in_own_process([] {
    Scratch root;
    root.write("proc/self/mountinfo", "1 1 0:1 / /cg rw - cgroup2 cgroup2 rw\n");
    root.write("proc/self/cgroup", "0::/a\n");
    root.write("cg/a/cpu.max", "200000 100000\n");
    own::keep_high();
    detail::os::CpuQuota quota{root.path()};
    EXPECT_EQ(quota.read(), 2.0);
    root.write("cg/a/cpu.max", "50000 100000\n");
    ASSERT_TRUE(set_soft_limit(0));
    EXPECT_EQ(quota.read(), 0.5);
    ASSERT_TRUE(set_soft_limit(FD_SETSIZE));
  });
}

TEST(OwnNumbers, LetASleepingThreadBeToldFromARunningOneWithNoneFree) {
  if (sanitized()) GTEST_SKIP() << "the sanitizers need descriptors of their own";
  in_own_process([] {
    own::keep_high();
    for (const bool keeps_file : {true, false}) {
      ASSERT_TRUE(set_soft_limit(FD_SETSIZE));
      detail::os::SleepProbe self;
      self.attach(keeps_file);
      detail::os::SleepProbe other;
      std::latch attached{1};
      std::latch may_end{1};
      const std::jthread sleeper{[&] {
        other.attach(keeps_file);
        attached.count_down();
        may_end.wait();
      }};
      attached.wait();
      EXPECT_TRUE(set_soft_limit(0));
      hold_until([&] { return other.is_asleep(); });
      EXPECT_FALSE(self.is_asleep());
      EXPECT_FALSE(self.is_asleep());
      may_end.count_down();
    }
  });
}

HEARTH_SUITE(OwnDescriptors, 2U);

TEST_P(OwnDescriptors, OfARuntimeAreAllHighAndRecordedWhileItLives) {
  stop();
  in_own_process([] {
    ASSERT_TRUE(set_soft_limit(FD_SETSIZE));
    const std::set<int> before = open_numbers();
    own::keep_high();
    {
      Runtime runtime{options()};
      std::set<int> expected = recorded_numbers();
      ASSERT_FALSE(expected.empty());
      EXPECT_GE(*expected.begin(), FD_SETSIZE / 2);
      expected.insert(before.begin(), before.end());
      EXPECT_EQ(open_numbers(), expected);
      Connection tcp;
      auto reader = runtime.spawn([&] { return read_text(tcp.far); });
      runtime.run([&] { return tcp.near.write_all(bytes("x")); }).value();
      EXPECT_EQ(reader.join(), "x");
    }
    EXPECT_EQ(open_numbers(), before);
    EXPECT_EQ(own::first_from(0), std::nullopt);
  });
}

TEST_P(OwnDescriptors, CanAllBeClosedInAChild) {
  stop();
  in_own_process([] {
    const std::set<int> before = open_numbers();
    own::keep_high();
    const Runtime runtime{options()};
    const pid_t child = ::fork();
    if (child == 0) {
      own::close_all_in_child();
      ::_exit(open_numbers() == before && !own::first_from(0) ? 0 : 1);
    }
    int status = -1;
    ::waitpid(child, &status, 0);
    EXPECT_EQ(status, 0);
  });
}

}  // namespace
}  // namespace hearth::test
