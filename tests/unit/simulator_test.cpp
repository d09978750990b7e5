// The simulator's model, one effect at a time.
#include <gtest/gtest.h>

#include "sim/scene.hpp"
#include "topology/machine.hpp"

namespace bench::sim {
namespace {

constexpr std::size_t kib = 1024;
constexpr const char* machine = "pack:2 [numa] l3:2(size=4MiB) l2:4(size=512KiB) core:1 pu:2";

class Simulated : public testing::Test {
 protected:
  Duration use(Object& object, unsigned worker, Access access = Access::dependent) {
    return memory.use(object, access, static_cast<WorkerId>(worker), now);
  }

  Figures run(std::string_view name, std::string_view policy, unsigned handlers) {
    Parameters parameters;
    parameters.handlers = handlers;
    Scene scene{topology, hearth::Policy::parse(policy), costs, parameters};
    const std::vector<Workload> all = workloads();
    std::ranges::find(all, name, &Workload::name)->prepare(scene);
    return scene.run({10ms, 10ms});
  }

  Costs costs;
  Topology topology{detail::Machine::load(machine).threads()};
  Memory memory{topology, costs};
  Instant now;
};

TEST_F(Simulated, AMoveCostsMoreTheFartherItGoes) {
  Object state{128 * kib};
  use(state, 0);
  const Duration warm = use(state, 0);
  EXPECT_NEAR(nanos(warm), 2048 * costs.hit, 1);
  EXPECT_EQ(use(state, 1), warm);
  EXPECT_NEAR(nanos(use(state, 2)), 2048 * costs.same_llc, 1);
  EXPECT_NEAR(nanos(use(state, 8)), 2048 * costs.other_llc, 1);
  EXPECT_NEAR(nanos(use(state, 16)), 2048 * costs.other_node, 1);
}

TEST_F(Simulated, CachesEvict) {
  Object state{128 * kib};
  Object fills_l2{1024 * kib};
  Object fills_llc{8192 * kib};
  use(state, 0);
  use(fills_l2, 0);
  EXPECT_NEAR(nanos(use(state, 0)), 2048 * costs.same_llc, 100);
  use(fills_llc, 0);
  now += 1s;
  EXPECT_NEAR(nanos(use(state, 0)), 2048 * costs.memory, 100);
}

TEST_F(Simulated, StreamsShareTheirLlcsBandwidth) {
  std::vector<Object> data(9, Object{256 * kib});
  const Duration alone = use(data[0], 0, Access::streaming);
  Duration crowded{};
  for (unsigned worker = 1; worker < 8; ++worker)
    crowded = use(data[worker], worker, Access::streaming);
  EXPECT_GT(crowded, 2 * alone);
  EXPECT_EQ(use(data[8], 8, Access::streaming), alone);
}

TEST_F(Simulated, ARemoteReadCostsOnceAndIsStaleAtFirst) {
  Board board{topology, costs};
  for (unsigned id = 0; Worker & w : board.workers) w.id = static_cast<WorkerId>(id++);
  board.now += 1ms;
  Worker& reader = board.workers[16];
  board.set_idle(board.workers[0], board.workers[0], true);
  const View view{board, reader, false};
  EXPECT_EQ(view.idle(ShardId{0}), 0U);
  board.now += 1us;
  EXPECT_EQ(view.idle(ShardId{0}), 1U);
  EXPECT_EQ(reader.owed, costs.transfer(detail::Distance::machine));
}

TEST_F(Simulated, SiblingsSlowEachOtherSoWholeCoresPay) {
  EXPECT_GT(run("build", "default", 4).throughput,
            1.3 * run("build", "never-migrate", 4).throughput);
}

TEST_F(Simulated, WaitingForTheWarmWorkerStopsTheMigrationChain) {
  const Figures usual = run("warm", "default", 48);
  const Figures eager = run("warm", "previous-first", 48);
  EXPECT_GT(usual.throughput, 1.5 * eager.throughput);
  EXPECT_LT(usual.stats.moved_share(), eager.stats.moved_share() / 5);
}

TEST_F(Simulated, ParkedWorkersUseNoCpu) {
  const Figures figures = run("build", "never-migrate", 1);
  EXPECT_NEAR(seconds(figures.cpu_per_request) * figures.throughput, 1, 0.05);
}

}  // namespace
}  // namespace bench::sim
