#include "os/helper.hpp"

#include <gtest/gtest.h>

#include <atomic>
#include <latch>

namespace hearth::detail::os {
namespace {

using namespace std::chrono_literals;

class Helpers : public testing::Test {
 protected:
  // A chore that counts its steps, and rests from that many on.
  Chore counting(int last) {
    return {[this, last] { return ++steps < last; }, 10us};
  }

  void await_steps(int count) const {
    while (steps < count) std::this_thread::yield();
  }

  std::atomic<int> steps = 0;
  Bell bell;
  Helper helper{[] {}};
};

TEST_F(Helpers, AChoreGoesOnUntilItSaysThatItIsDone) {
  const Helper::Assignment chore{helper, counting(5)};
  await_steps(5);
  std::atomic<int> others = 0;
  const Helper::Assignment other{helper, {[&] { return ++others < 20; }, 10us}};
  while (others < 20) std::this_thread::yield();
  EXPECT_EQ(steps, 5);
}

TEST_F(Helpers, NoRingOfABellIsLost) {
  constexpr int rings = 2000;
  std::atomic<int> needed = 0;
  const auto meet_need = [&] {
    steps = needed.load();
    return false;
  };
  const Helper::Assignment chore{helper, {meet_need, 1ns, &bell}};
  while (needed < rings) {
    ++needed;
    bell.ring();
    await_steps(needed);
  }
  EXPECT_EQ(steps, rings);
}

TEST_F(Helpers, InputBringsAStep) {
  const Alarm input;
  const Helper::Assignment chore{helper, {counting(0).step, 1h, nullptr, input.fd()}};
  for (int ring = 1; ring <= 3; ++ring) {
    input.ring_now();
    await_steps(ring);
  }
  EXPECT_EQ(steps, 3);
}

TEST_F(Helpers, ALongStepLetsOtherChoresGoOnButIsNotEnteredTwice) {
  const Helper::Assignment urgent{helper, counting(INT32_MAX)};
  std::atomic<int> entered = 0;
  std::latch done{1};
  const auto long_step = [&] {
    ++entered;
    for (const int before = steps; steps < before + 10;) helper.attend_to_others();
    done.count_down();
    return false;
  };
  const Helper::Assignment slow{helper, {long_step, 1ns}};
  done.wait();
  EXPECT_EQ(entered, 1);
}

}  // namespace
}  // namespace hearth::detail::os
