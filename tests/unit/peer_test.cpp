// Placement that knows who is at a socket's other end.
#include <gtest/gtest.h>

#include "policy/follow.hpp"
#include "policy/pair.hpp"
#include "policy/wakeup.hpp"
#include "support/model.hpp"

namespace hearth::test {
namespace {

// The fiber is on worker 0, and workers 2 and 3 are under the other LLC.
struct Following : testing::Test {
  WorkerId followed(unsigned arrival, bool shares_cpu) {
    return follow_packets({}, machine, {record, w(0), shares_cpu, source}, w(arrival), start);
  }

  Model machine{"l3:2 core:2 pu:1"};
  FiberRecord record = trained({.sleep = 100us});
  Partner source;
};

TEST_F(Following, OnASharedCpuGoesToTheVeryCpuWhileThatLeavesTheLoadsNear) {
  machine[0].load = 4 * full_load;
  machine[1].load = 5 * full_load;
  EXPECT_EQ(followed(1, true), w(1));
  machine[0].load = full_load;
  EXPECT_EQ(followed(1, true), no_worker);
}

TEST_F(Following, OtherwiseGoesOnlyToAnotherLlcThatHasRoom) {
  machine.make_idle({1});
  EXPECT_EQ(followed(1, false), no_worker) << "the same LLC";
  EXPECT_EQ(followed(2, false), no_worker) << "nobody is idle there";
  machine.make_idle({3});
  EXPECT_EQ(followed(2, false), w(3));
  machine[3].load = tuning::unpacked_load;
  EXPECT_EQ(followed(2, false), no_worker);
}

TEST_F(Following, AsksSeldomAndOnlyWhereTheAnswerCouldMatter) {
  const auto asks = [&](const Policy& policy, const Model& model) {
    unsigned count = 0;
    for (unsigned wait = 0; wait < 2 * tuning::far_follow_period; ++wait) {
      if (may_follow_packets(policy, model.topology(), {record, w(0), false, source}, wait))
        ++count;
    }
    return count;
  };
  EXPECT_EQ(asks({}, machine), 2U);
  EXPECT_EQ(asks({}, Model{"l3:1 core:4 pu:1"}), 0U);
  EXPECT_EQ(asks({.follow = false}, machine), 0U);
}

TEST_F(Following, MovesOnceStayingApartHasCostAsMuchAsTheMove) {
  record = trained({.move_cost = 100us, .sleep = 100us});
  for (unsigned look = 0; look < 100; ++look)
    EXPECT_EQ(followed(look % 2, true), no_worker) << "its packets have no one source";
  int looks = 1;
  for (source = {}; followed(1, true) == no_worker && looks < 100;) ++looks;
  EXPECT_NEAR(looks,
              static_cast<double>(record.move_cost() / (tuning::follow_period * tuning::crossing)),
              1);
}

TEST(Pairing, AReaderMovesToItsSenderOnceStayingApartHasCostAsMuch) {
  Model machine{"l3:1 core:2 pu:1"};
  machine.make_idle({1});
  const FiberRecord sender = trained({.last = 0});
  const FiberRecord reader = trained({.last = 1, .move_cost = 20us});
  Partner partner;
  const auto comes_to = [&](FiberKey from) {
    const Waker waker{&sender, true, partner.note_message_from(from)};
    return place({}, machine, {me, reader, start, start, w(0), waker}).worker == w(0);
  };
  for (std::uintptr_t i = 0; i < 100; ++i)
    EXPECT_FALSE(comes_to(FiberKey{2 + (i % 2)})) << "two senders";
  int messages = 1;
  while (!comes_to(FiberKey{9}) && messages < 100) ++messages;
  EXPECT_NEAR(messages, static_cast<double>(reader.patience() / tuning::crossing), 1);
}

TEST(Pairing, ASenderThatRunsOnLeavesItsReaderToThePoller) {
  FiberRecord sender = trained({});
  EXPECT_TRUE(wakes_other_end({}, sender));
  EXPECT_FALSE(wakes_other_end({.pairs = false}, sender));
  for (int i = 0; i < 20; ++i) sender.note_run_after_wake(50us);
  EXPECT_FALSE(wakes_other_end({}, sender));
}

}  // namespace
}  // namespace hearth::test
