// What differs between the versions of the kernel and the libraries.
#include <gmock/gmock.h>

#include "support/live.hpp"
#include "support/scratch.hpp"
#include "support/sockets.hpp"
#include "topology/machine.hpp"

namespace hearth::test {
namespace {

HEARTH_SUITE(Systems, 2U);

TEST_P(Systems, CarryManyConnectionsAndExceptionsAcrossSwitches) {
  const auto talk = [] {
    Connection tcp;
    const auto echo = spawn([&] {
      while (tcp.far.write_all(bytes(read_text(tcp.far).value_or(""))) &&
             !this_fiber::cancelled()) {
      }
    });
    for (int i = 0; i < 50; ++i) {
      try {
        throw std::runtime_error{std::to_string(i)};
      } catch (const std::exception& error) {
        tcp.near.write_all(bytes(error.what())).value();
        EXPECT_EQ(read_text(tcp.near).value(), message_of<std::runtime_error>([] { throw; }));
      }
    }
  };
  run([&] {
    Scope scope;
    for (int i = 0; i < 32; ++i) scope.spawn(talk);
    scope.join();
  });
}

TEST(TopologyOfVersion3, KeepsItsThreadsAndKindsOfCpu) {
  const auto sets = [](const std::string& cpus) {
    return " cpuset=\"" + cpus + "\" complete_cpuset=\"" + cpus +
           R"(" nodeset="0x1" complete_nodeset="0x1")";
  };
  const std::string text = R"(<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE topology SYSTEM "hwloc2.dtd">
<topology version="3.0">
<object type="Machine" os_index="0")" +
                           sets("0x3") +
                           R"( allowed_cpuset="0x3" allowed_nodeset="0x1" gp_index="1" id="obj1">
  <object type="NUMANode" os_index="0")" +
                           sets("0x3") + R"( gp_index="2" id="obj2"/>
  <object type="PU" os_index="0")" +
                           sets("0x1") + R"( gp_index="3" id="obj3"/>
  <object type="PU" os_index="1")" +
                           sets("0x2") + R"( gp_index="4" id="obj4"/>
  <object type="OSDev" gp_index="5" id="obj5" name="card0" osdev_type="12"/>
</object>
<info name="Backend" value="Linux"/>
<cpukind cpuset="0x1" forced_efficiency="0"/>
<cpukind cpuset="0x2" forced_efficiency="5"/>
<info name="OSName" value="Linux"/>
</topology>
)";
  Scratch scratch;
  const auto machine = detail::Machine::load(scratch.write("new.xml", text));
  ASSERT_EQ(machine.threads().size(), 2U);
  EXPECT_LT(machine.threads()[0].speed, machine.threads()[1].speed);
}

}  // namespace
}  // namespace hearth::test
