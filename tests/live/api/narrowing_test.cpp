// An affinity mask that changes while the runtime runs.
#include <filesystem>

#include "support/live.hpp"
#include "support/sandbox.hpp"
#include "support/sockets.hpp"

namespace hearth::test {
namespace {

cpu_set_t own_mask() {
  cpu_set_t mask{};
  ::sched_getaffinity(0, sizeof mask, &mask);
  return mask;
}

int own_cpu_count() {
  const cpu_set_t mask = own_mask();
  return CPU_COUNT(&mask);
}

// As `taskset -a -p` does.
void confine_every_thread(const cpu_set_t& mask) {
  for (const auto& thread : std::filesystem::directory_iterator{"/proc/self/task"}) {
    ::sched_setaffinity(std::stoi(thread.path().filename()), sizeof mask, &mask);
  }
}

void confine_to_this_cpu() {
  cpu_set_t one{};
  CPU_SET(static_cast<unsigned>(::sched_getcpu()), &one);
  confine_every_thread(one);
}

class Narrowing : public testing::Test {
 protected:
  void SetUp() override {
    if (own_cpu_count() < 2 || emulated()) GTEST_SKIP() << "it needs two real CPUs";
  }

  static void run_until_active(Runtime& runtime, unsigned count) {
    runtime.run([&] {
      while (runtime.active_workers() != count) this_fiber::sleep_for(5ms);
    });
  }
};

TEST_F(Narrowing, TheActiveWorkersFollowTheMaskBothWays) {
  in_own_process([] {
    const cpu_set_t all = own_mask();
    Runtime runtime{Options{.workers = 2}};
    const bool was_pinned = runtime.spawn({.worker = 1}, own_cpu_count).join() == 1;
    confine_to_this_cpu();
    run_until_active(runtime, 1);
    EXPECT_EQ(runtime.workers(), 2U);
    confine_every_thread(all);
    run_until_active(runtime, 2);
    EXPECT_EQ(runtime.spawn({.worker = 1}, own_cpu_count).join() == 1, was_pinned);
  });
}

TEST_F(Narrowing, PinnedFibersStillRunAndAStuckWorkerIsStillRelieved) {
  in_own_process([] {
    Runtime runtime{Options{.workers = 2}};
    confine_to_this_cpu();
    run_until_active(runtime, 1);
    Connection tcp;
    auto reader = runtime.spawn({.worker = 0}, [&] { return read_text(tcp.far); });
    runtime
        .spawn({.worker = 1},
               [&] {
                 this_fiber::sleep_for(5ms);
                 this_fiber::yield();
                 EXPECT_EQ(this_fiber::worker(), 1U);
                 tcp.near.write_all(bytes("x"));
               })
        .join();
    EXPECT_EQ(reader.join(), "x");
    runtime.run([] {
      std::atomic<bool> has_run{false};
      const auto other = spawn([&] { has_run = true; });
      hold_until(has_run);
    });
  });
}

TEST_F(Narrowing, AThreadThatStartsLaterStaysWithinTheMask) {
  in_own_process([] {
    Runtime runtime{Options{.workers = 2}};
    confine_to_this_cpu();
    EXPECT_EQ(runtime.run([] { return blocking(own_cpu_count).value(); }), 1);
  });
}

}  // namespace
}  // namespace hearth::test
