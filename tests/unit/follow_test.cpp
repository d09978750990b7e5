// Moving a connection's fiber to where its packets arrive.
#include <gtest/gtest.h>

#include "support/host.hpp"

namespace hearth::test {
namespace {

TEST(Following, GoesToItsPacketsCpuWhileThatLeavesTheLoadsNear) {
  Model machine{"l3:1 core:2 pu:1"};
  const FiberRecord on_worker_0 = trained({.sleep = 100us});
  machine[0].load = 4 * full_load;
  machine[1].load = 5 * full_load;
  EXPECT_TRUE(follows_packets(machine, on_worker_0, {w(1), 1}));
  EXPECT_FALSE(follows_packets(machine, on_worker_0, {w(0), 1})) << "it is there already";
  machine[0].load = full_load;
  EXPECT_FALSE(follows_packets(machine, on_worker_0, {w(1), 1}));
}

// A fiber on worker 0 of two, as the core carries it out.
struct Follower : testing::Test {
  Follower() {
    machine.run_new_fiber(0);
    machine[1].begin_idling();
  }

  void share_cpu_of(unsigned worker) { machine[worker].remote.shares_cpu_until.set(never); }

  int asks_in_64_waits() {
    int count = 0;
    for (unsigned wait = 0; wait < 64; ++wait) count += machine[0].may_follow_packets(wait) ? 1 : 0;
    return count;
  }

  PlainMachine machine{"l3:1 core:2 pu:1"};
};

TEST_F(Follower, AsksSeldomAndStaysUnlessItsPacketsArriveOnASharedCpu) {
  EXPECT_EQ(machine[0].follow_packets(w(1)), no_worker);
  EXPECT_EQ(asks_in_64_waits(), 2);
  share_cpu_of(1);
  EXPECT_EQ(asks_in_64_waits(), 16);
  EXPECT_EQ(machine[0].follow_packets(w(1)), w(1));
}

TEST_F(Follower, MovesOnceStayingApartHasCostAsMuchAsTheMove) {
  share_cpu_of(1);
  machine[0].running()->record = trained({.move_cost = 95us});
  for (unsigned look = 0; look < 101; ++look) {
    EXPECT_EQ(machine[0].follow_packets(w(look % 2)), no_worker)
        << "its packets have no one source";
  }
  int looks = 1;
  while (machine[0].follow_packets(w(1)) == no_worker && looks < 100) ++looks;
  EXPECT_EQ(looks, 100us / (tuning::follow_period * tuning::crossing));
}

}  // namespace
}  // namespace hearth::test
