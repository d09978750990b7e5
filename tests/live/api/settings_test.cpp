#include "api/settings.hpp"

#include <gmock/gmock.h>
#include <sched.h>

#include <set>

#include "support/live.hpp"
#include "support/variable.hpp"

namespace hearth::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;

std::string refusal(const Options& options = {}) {
  return message_of<std::invalid_argument>([&] { return Runtime{options}.workers(); });
}

std::set<unsigned> allowed_cpus() {
  cpu_set_t mask;
  ::sched_getaffinity(0, sizeof mask, &mask);
  std::set<unsigned> cpus;
  for (unsigned cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &mask)) cpus.insert(cpu);
  }
  return cpus;
}

TEST(Settings, TheEnvironmentFillsWhatOptionsLeaveUnset) {
  const Variable workers{"HEARTH_WORKERS", " 3 "};
  const Variable policy{"HEARTH_POLICY", " Any-Idle"};
  const Variable io{"HEARTH_IO", "EPOLL"};
  const Variable topology{"HEARTH_TOPOLOGY", "  "};
  const Variable spares{"HEARTH_SPARE_THREADS", "8 "};
  const Runtime runtime;
  EXPECT_THAT(runtime.describe(), HasSubstr("up to 8 spare threads"));
  EXPECT_EQ(runtime.workers(), 3U);
  EXPECT_EQ(runtime.policy().to_string(), "any-idle");
  EXPECT_EQ(runtime.io_backend(), IoBackend::epoll);
  EXPECT_EQ(Runtime{Options{.workers = 1}}.workers(), 1U);
}

TEST(Settings, ABadVariableIsNamedWithItsValueAndTheChoices) {
  for (const auto& [name, value, choices] : std::initializer_list<std::array<const char*, 3>>{
           {"HEARTH_WORKERS", "two", "1 to 8192"},
           {"HEARTH_WORKERS", "0", "1 to 8192"},
           {"HEARTH_WORKERS", "-1", "1 to 8192"},
           {"HEARTH_WORKERS", "8193", "1 to 8192"},
           {"HEARTH_SPARE_THREADS", "many", "0 to 1024"},
           {"HEARTH_SPARE_THREADS", "-1", "0 to 1024"},
           {"HEARTH_SPARE_THREADS", "1025", "0 to 1024"},
           {"HEARTH_POLICY", "fastest", "previous-first"},
           {"HEARTH_IO", "kqueue", "uring or epoll"},
           {"HEARTH_PIN", "maybe", "on or off"},
           {"HEARTH_TOPOLOGY", "nowhere.xml", "XML file"}}) {
    const Variable variable{name, value};
    EXPECT_THAT(refusal(), AllOf(HasSubstr(name), HasSubstr(value), HasSubstr(choices)));
  }
}

TEST(Settings, ACheckedRunHasAStallLimitOfASecondUnlessItIsGivenOne) {
  Options options{.checked = true};
  EXPECT_EQ(detail::settings_from(options).stall_limit, 1s);
  options.stall_limit = 5ms;
  EXPECT_EQ(detail::settings_from(options).stall_limit, 5ms);
}

TEST(Settings, ABadOptionIsNamed) {
  EXPECT_THAT(refusal({.workers = 0}), HasSubstr("Options::workers"));
  EXPECT_THAT(refusal({.spare_threads = 1025}), HasSubstr("Options::spare_threads"));
  EXPECT_THAT(refusal({.stack_size = 100}), HasSubstr("Options::stack_size"));
  Runtime runtime{Options{.workers = 2}};
  const auto spawn_refusal = [&](const SpawnOptions& options) {
    return message_of<std::invalid_argument>([&] { runtime.spawn(options, [] {}).join(); });
  };
  EXPECT_THAT(spawn_refusal({.worker = 2}), HasSubstr("from 0 to 1"));
  EXPECT_THAT(spawn_refusal({.stack_size = SIZE_MAX}), HasSubstr("SpawnOptions::stack_size"));
}

TEST(Settings, FiberOnlyCallsSaySoOnAPlainThread) {
  const auto refused = [](auto call) { return message_of<std::logic_error>(call); };
  EXPECT_THAT(refused(this_fiber::yield), AllOf(HasSubstr("yield"), HasSubstr("plain thread")));
  EXPECT_THAT(refused(this_fiber::worker), HasSubstr("worker"));
  EXPECT_THAT(refused([] { return this_fiber::sleep_for(1ms); }), HasSubstr("sleep_for"));
  EXPECT_THAT(refused([] { return spawn([] {}); }), HasSubstr("hearth::spawn"));
  EXPECT_THAT(refused([] { const Scope scope; }), HasSubstr("Scope"));
  EXPECT_FALSE(this_fiber::is_fiber());
}

TEST(Workers, ArePinnedToDistinctAllowedCpus) {
  Runtime runtime;
  if (runtime.describe().find("unpinned") != std::string::npos) GTEST_SKIP() << runtime.describe();
  std::set<unsigned> used;
  for (unsigned worker = 0; worker < runtime.workers(); ++worker) {
    std::set<unsigned> mine = runtime.spawn({.worker = worker}, allowed_cpus).join();
    EXPECT_EQ(mine.size(), 1U);
    used.merge(mine);
  }
  EXPECT_EQ(used, allowed_cpus());
}

TEST(Workers, ARuntimeMadeOnAPinnedWorkerSeesTheWholeProcess) {
  Runtime outer;
  outer.run([&, all = allowed_cpus()] {
    Runtime inner{Options{.pin = false}};
    EXPECT_EQ(inner.workers(), outer.workers());
    EXPECT_EQ(inner.run(allowed_cpus), all);
  });
}

}  // namespace
}  // namespace hearth::test
