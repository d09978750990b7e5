// Floating-point modes pass to a new fiber as they would to a new thread.
#include <cfenv>

#include "support/live.hpp"

namespace hearth::test {
namespace {

HEARTH_SUITE(FloatModes, 1U, 2U);

// A new fiber may take over a stack, be switched to, or be called by its joiner.
TEST_P(FloatModes, StartAsTheSpawnersWereAndAreThenEachFibersOwn) {
  const auto start_and_change = [] {
    EXPECT_EQ(std::fegetround(), FE_DOWNWARD);
    std::fesetround(FE_UPWARD);
  };
  run([&] {
    std::fesetround(FE_DOWNWARD);
    auto called = spawn(start_and_change);
    std::fesetround(FE_TOWARDZERO);
    called.join();
    EXPECT_EQ(std::fegetround(), FE_TOWARDZERO);

    std::fesetround(FE_DOWNWARD);
    WaitGroup ended{20};
    for (int i = 0; i < 20; ++i) {
      spawn([&, i] {
        start_and_change();
        if (i % 3 == 0) this_fiber::yield();
        EXPECT_EQ(std::fegetround(), FE_UPWARD);
        ended.done();
      }).detach();
    }
    ended.wait().value();
    parallel_for(0, 100, [](int) { EXPECT_EQ(std::fegetround(), FE_DOWNWARD); }).value();
    EXPECT_EQ(std::fegetround(), FE_DOWNWARD);
  });
}

TEST_P(FloatModes, PassFromAPlainThread) {
  const auto rounding = [] { return std::fegetround(); };
  std::fesetround(FE_UPWARD);
  auto task = runtime().spawn(rounding);
  std::fesetround(FE_TONEAREST);
  EXPECT_EQ(task.join(), FE_UPWARD);
  EXPECT_EQ(run(rounding), FE_TONEAREST);
}

}  // namespace
}  // namespace hearth::test
