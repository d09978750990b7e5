#include "topology/topology.hpp"

#include <gmock/gmock.h>

#include "os/cpu_quota.hpp"
#include "support/live.hpp"
#include "support/model.hpp"
#include "support/scratch.hpp"
#include "topology/plan.hpp"

namespace hearth::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

constexpr std::string_view two_threads = R"(<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE topology SYSTEM "hwloc2.dtd">
<topology version="2.0">
  <object type="Machine" os_index="0" cpuset="0x5" complete_cpuset="0x5" allowed_cpuset="0x5" nodeset="0x1" complete_nodeset="0x1" allowed_nodeset="0x1" gp_index="1">
    <object type="NUMANode" os_index="0" cpuset="0x5" complete_cpuset="0x5" nodeset="0x1" complete_nodeset="0x1" gp_index="2"/>
    <object type="PU" os_index="0" cpuset="0x1" complete_cpuset="0x1" nodeset="0x1" complete_nodeset="0x1" gp_index="3"/>
    <object type="PU" os_index="2" cpuset="0x4" complete_cpuset="0x4" nodeset="0x1" complete_nodeset="0x1" gp_index="4"/>
  </object>
</topology>
)";

std::string replaced(std::string_view text, std::string_view from, std::string_view to) {
  std::string result{text};
  for (std::size_t at = 0; (at = result.find(from, at)) != std::string::npos; at += to.size()) {
    result.replace(at, from.size(), to);
  }
  return result;
}

std::vector<unsigned> cpus(std::span<const HardwareThread> threads) {
  std::vector<unsigned> numbers;
  for (const HardwareThread& thread : threads) numbers.push_back(thread.cpu);
  return numbers;
}

std::string refusal(const std::string& source) {
  return message_of<std::invalid_argument>([&] { return Machine::load(source); });
}

TEST(Topology, KnowsWhatTwoWorkersShare) {
  const Topology topology{Machine::load("pack:2 [numa] l3:2 l2:2 core:2 pu:2").threads()};
  EXPECT_EQ(topology.distance(w(0), w(0)), Distance::same);
  EXPECT_EQ(topology.distance(w(0), w(1)), Distance::core);
  EXPECT_EQ(topology.distance(w(0), w(2)), Distance::l2);
  EXPECT_EQ(topology.distance(w(0), w(4)), Distance::llc);
  EXPECT_EQ(topology.distance(w(0), w(8)), Distance::node);
  EXPECT_EQ(topology.distance(w(0), w(16)), Distance::machine);
  EXPECT_EQ(topology.memories(), 2U);
}

TEST(Topology, CutsALargeLlcBetweenCores) {
  const Topology topology{Machine::load("l3:1 core:30 pu:3").threads()};
  ASSERT_EQ(topology.shards(), 2U);
  EXPECT_EQ(topology.llcs(), 1U);
  EXPECT_EQ(topology.shard(ShardId{1}).first, 63U);
  EXPECT_EQ(topology.distance(w(0), w(89)), Distance::llc);
}

TEST(Topology, FindsWholeCoresOfAnyWidth) {
  const Topology topology{Machine::load("l3:1 core:3 pu:4").threads()};
  EXPECT_EQ(topology.shard(ShardId{}).whole_cores(0b0111'1111'1110), 0b0000'1111'0000U);
}

TEST(Plan, GivesEachWorkerACoreInAsFewLlcsAsPossible) {
  const Machine machine = Machine::load("l3:2 core:3 pu:2");
  const auto chosen = [&](unsigned count) {
    return cpus(plan_workers(machine, {.workers = count, .quota = {}}).threads);
  };
  EXPECT_THAT(chosen(3), ElementsAre(0, 2, 4));
  EXPECT_THAT(chosen(7), ElementsAre(0, 1, 2, 4, 6, 8, 10));
  EXPECT_EQ(chosen(20).size(), 20U);
}

TEST(Plan, FollowsAQuotaAndThenDoesNotPin) {
  const Machine machine = Machine::discover();
  const Plan plan = plan_workers(machine, {.workers = {}, .quota = 0.5});
  EXPECT_EQ(plan.threads.size(), 1U);
  EXPECT_FALSE(plan.pinned);
  EXPECT_THAT(plan.why_this_many, HasSubstr("quota"));
  EXPECT_TRUE(plan_workers(machine, {}).pinned);
  EXPECT_FALSE(
      plan_workers(machine, {.workers = machine.totals().threads + 1, .quota = {}}).pinned);
}

TEST(TopologyFile, LoadsAsEditorsAndShellsSaveIt) {
  std::string utf16 = "\xFF\xFE";
  for (const char c : two_threads) utf16 += {c, '\0'};
  Scratch scratch;
  for (const std::string& text :
       {std::string{two_threads}, replaced(two_threads, "\n", "\r\n"), utf16,
        "\xEF\xBB\xBF" + std::string{two_threads},
        replaced(two_threads, "  <object type=\"PU\"", "<!-- a thread --> <object type=\"PU\"")}) {
    EXPECT_THAT(cpus(Machine::load(scratch.write("my machine.xml", text)).threads()),
                ElementsAre(0, 2));
  }
}

TEST(TopologyFile, IsRefusedWithTheCause) {
  Scratch scratch;
  const auto file = [&](std::string_view text) { return refusal(scratch.write("t.xml", text)); };
  EXPECT_THAT(file(""), HasSubstr("empty"));
  EXPECT_THAT(file("<html></html>"), HasSubstr("no <topology>"));
  EXPECT_THAT(file(two_threads.substr(0, 400)), HasSubstr("ends before"));
  EXPECT_THAT(file(replaced(two_threads, "\"2.0\"", "\"9.0\"")), HasSubstr("version 9"));
  EXPECT_THAT(file(replaced(two_threads, "\"PU\"", "\"Teapot\"")), HasSubstr("malformed"));
  EXPECT_THAT(refusal(scratch.path() / "missing.xml"), HasSubstr("No such file"));
  EXPECT_THAT(refusal(scratch.path()), HasSubstr("directory"));
  EXPECT_THAT(refusal("core:2 teapot:2"), HasSubstr("neither a file nor a description"));
  EXPECT_THAT(refusal("pack:1000 core:1000 pu:1000"), HasSubstr("limit of 8192"));
}

TEST(CpuQuota, IsTheTightestInANestedV2Tree) {
  Scratch root;
  root.write("proc/self/mountinfo",
             "30 1 0:26 / /sys/fs/my\\040cgroup rw shared:4 - cgroup2 none rw\n");
  root.write("proc/self/cgroup", "0::/pod/app\n");
  root.write("sys/fs/my cgroup/pod/app/cpu.max", "max 100000\n");
  EXPECT_EQ(os::CpuQuota{root.path()}.read(), std::nullopt);
  root.write("sys/fs/my cgroup/pod/cpu.max", "250000 100000\n");
  EXPECT_EQ(os::CpuQuota{root.path()}.read(), 2.5);
  root.write("sys/fs/my cgroup/pod/app/cpu.max", "25000 50000\n");
  EXPECT_EQ(os::CpuQuota{root.path()}.read(), 0.5);
}

TEST(CpuQuota, IsFoundInAV1MountOfTheContainersOwnGroup) {
  Scratch root;
  root.write("proc/self/mountinfo",
             "31 1 0:27 /docker/1 /cg/cpuset rw - cgroup cgroup rw,cpuset\n"
             "32 1 0:28 /docker/1 /cg/cpu rw - cgroup cgroup rw,cpu,cpuacct\n");
  root.write("proc/self/cgroup", "3:cpuset:/other\n2:cpu,cpuacct:/docker/1\n");
  root.write("cg/cpu/cpu.cfs_period_us", "100000\n");
  root.write("cg/cpu/cpu.cfs_quota_us", "-1\n");
  EXPECT_EQ(os::CpuQuota{root.path()}.read(), std::nullopt);
  root.write("cg/cpu/cpu.cfs_quota_us", "150000\n");
  EXPECT_EQ(os::CpuQuota{root.path()}.read(), 1.5);
}

TEST(CpuQuota, ComesOnlyFromTheProcesssOwnGroupAndItsAncestors) {
  Scratch root;
  root.write("cg/cpu.max", "300000 100000\n");
  root.write("cg/app/cpu.max", "100000 100000\n");
  const auto quota = [&](const std::string& top, const std::string& own) {
    root.write("proc/self/mountinfo", "30 1 0:26 " + top + " /cg rw - cgroup2 none rw\n");
    root.write("proc/self/cgroup", "0::" + own + "\n");
    return os::CpuQuota{root.path()}.read();
  };
  EXPECT_EQ(quota("/pod", "/pod/app"), 1);
  EXPECT_EQ(quota("/pod", "/pod2/app"), std::nullopt);
  EXPECT_EQ(quota("/pod", "/"), std::nullopt);
  EXPECT_EQ(quota("/", "/../app"), std::nullopt);
  EXPECT_EQ(quota("/../other", "/app"), std::nullopt);
  EXPECT_EQ(quota("/..", "/../../app"), std::nullopt);
  EXPECT_EQ(quota("/..", "/../app"), 1);
  EXPECT_EQ(quota("/../..", "/app"), 3) << "the top is an ancestor, but its app is another";
}

TEST(CpuQuota, FollowsAProcessThatIsMoved) {
  Scratch root;
  root.write("proc/self/mountinfo", "30 1 0:26 / /cg rw - cgroup2 none rw\n");
  root.write("cg/slow/cpu.max", "50000 100000\n");
  root.write("proc/self/cgroup", "0::/\n");
  os::CpuQuota quota{root.path()};
  EXPECT_EQ(quota.read(), std::nullopt);
  root.write("proc/self/cgroup", "0::/slow\n");
  EXPECT_EQ(quota.read(), 0.5);
  root.write("cg/slow/cpu.max", "200000 100000\n");
  EXPECT_EQ(quota.read(), 2);
}

}  // namespace
}  // namespace hearth::test
