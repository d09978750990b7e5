// The simulator's model, one effect at a time.
#include <gtest/gtest.h>

#include "common/names.hpp"
#include "common/workloads.hpp"
#include "sim/kernel/netperf.hpp"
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
    prepare(scene, find_named(workloads(), "workload", name).job(scene.shape));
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

// Each step is a CPU and whether it writes. All begin together if `at_once`, and otherwise in turn.
std::vector<Duration> times_to_use_a_word(const Topology& topology, bool at_once,
                                          const std::vector<std::pair<unsigned, bool>>& steps) {
  const Costs costs;
  Hardware hardware{topology, costs};
  SimulatedMemory::Word<int> word{0};
  std::deque<Cpu> cpus;
  std::vector<Duration> times;
  for (const auto& step : steps) {
    cpus.emplace_back(hardware, static_cast<WorkerId>(step.first), [&, step] {
      const Instant began = hardware.now;
      step.second ? word.store(1) : static_cast<void>(word.load());
      times.push_back(hardware.now - began);
    });
    if (!at_once) hardware.run_until(hardware.now + 1us);
  }
  hardware.run_until(never);
  return times;
}

TEST_F(Simulated, ASharedLineCostsByDistanceOnceUntilItIsWrittenAgain) {
  const Duration near = costs.transfer(detail::Distance::llc);
  const Duration far = costs.transfer(detail::Distance::machine);
  EXPECT_EQ(times_to_use_a_word(topology, false,
                                {{0, true},
                                 {1, false},
                                 {16, false},
                                 {16, false},
                                 {18, false},
                                 {0, true},
                                 {0, true},
                                 {16, false}}),
            (std::vector{0ns, 0ns, far, 0ns, near, far, 0ns, far}));
}

TEST_F(Simulated, WritersQueueForALine) {
  const Duration near = costs.transfer(detail::Distance::llc);
  EXPECT_EQ(times_to_use_a_word(topology, true, {{0, true}, {2, true}, {4, true}, {6, true}}),
            (std::vector{0ns, near, 2 * near, 3 * near}));
}

Duration schedulers_cost_of_a_wakeup(const std::string& description, unsigned load) {
  const Topology topology{detail::Machine::load(description).threads()};
  const Costs costs;
  Parameters parameters;
  parameters.load = load;
  Scene scene{topology, {}, costs, parameters};
  prepare(scene, workloads().front().job(scene.shape));
  const auto wakeups = static_cast<Duration::rep>(
      scene.run({2ms, topology.workers() > 8 ? 1ms : 30ms}).stats.wakeups);
  return scene.account.scheduling() / wakeups;
}

TEST(SimulatedScaling, AWakeupCostsTheSchedulerLittleMoreOn256WorkersThanOn8) {
  for (const unsigned load : {25U, 150U}) {
    const Duration on_8 = schedulers_cost_of_a_wakeup("l3:1 core:8 pu:1", load);
    for (const char* large :
         {"pack:2 [numa] l3:16 core:8 pu:1", "pack:2 [numa] l3:1 core:128 pu:1"})
      EXPECT_LE(schedulers_cost_of_a_wakeup(large, load), on_8 * 3 / 2) << large << " at " << load;
  }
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

TEST_F(Simulated, KindsAndHomesEachPayOnTheirWorkload) {
  topology =
      Topology{detail::Machine::load("l3:1(size=32MiB) l2:4(size=1MiB) core:1 pu:1").threads()};
  const auto gain = [&](std::string_view workload, const std::string& rule, unsigned handlers) {
    return run(workload, "default", handlers).throughput /
           run(workload, "default," + rule + "=off", handlers).throughput;
  };
  EXPECT_GT(gain("per-request", "kinds", 6), 1.5);
  EXPECT_GT(gain("shards", "homes", 32), 1.3);
  EXPECT_GT(gain("fan-out", "homes", 32), 1.3);
}

TEST(SimulatedKernel, AStrictReservationEndsTheMovesOfAPairForEachCpu) {
  const Topology topology{
      detail::Machine::load("l3:1(size=105MiB) l2:56(size=2MiB) core:1 pu:2").threads()};
  kernel::Experiment experiment{.pairs = 112, .features = {}, .measured = 20ms, .idle_exit = 10us};
  const kernel::Findings without = run_netperf(topology, {}, experiment);
  experiment.features.reserve = true;
  const kernel::Findings with = run_netperf(topology, {}, experiment);
  EXPECT_GT(without.moved_share, 0.5);
  EXPECT_LT(with.moved_share, 0.01);
  EXPECT_GT(with.wakeups, 1.3 * without.wakeups);
}

TEST_F(Simulated, ParkedWorkersUseNoCpu) {
  const Figures figures = run("build", "never-migrate", 1);
  EXPECT_NEAR(seconds(figures.cpu_per_request) * figures.throughput, 1, 0.05);
}

}  // namespace
}  // namespace bench::sim
