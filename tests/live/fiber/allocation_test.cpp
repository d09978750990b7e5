// A program of its own, since it replaces operator new.
#include <array>
#include <cstdlib>
#include <new>

#include "support/live.hpp"
#include "support/sockets.hpp"

namespace {

std::atomic<long>& allocations() {
  static std::atomic<long> count = 0;
  return count;
}

bool& is_out_of_memory() {
  thread_local bool flag = false;
  return flag;
}

// Counts this thread's allocations down. The one that brings it to zero fails.
long& until_one_fails() {
  thread_local long count = 0;
  return count;
}

}  // namespace

// NOLINTBEGIN(cppcoreguidelines-no-malloc)
[[gnu::noinline]] void* operator new(std::size_t size) {
  ++allocations();
  const bool fails = --until_one_fails() == 0 || is_out_of_memory();
  if (void* memory = fails ? nullptr : std::malloc(size)) return memory;
  throw std::bad_alloc{};
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, std::size_t /*size*/) noexcept {
  std::free(memory);
}
// NOLINTEND(cppcoreguidelines-no-malloc)

namespace hearth::test {
namespace {

HEARTH_SUITE(HotPaths, 1U);

TEST_P(HotPaths, AllocateNothingOnceWarm) {
  Connection connection;
  run([&] {
    Channel<int> channel{1};
    Mutex mutex;
    std::array<std::byte, 8> buffer{};
    const auto round = [&] {
      const Deadline limit{forever};
      Scope scope;
      scope.spawn([&] {
        const std::lock_guard lock{mutex};
        this_fiber::sleep_for(20us);
        connection.near.write_all(bytes("x"));
        channel.send(1);
      });
      connection.far.read(buffer);
      channel.recv();
      this_fiber::yield();
      spawn([] { return 1; }).join();
      scope.join();
    };
    for (int i = 0; i < 10; ++i) round();
    const long before = allocations();
    for (int i = 0; i < 1000; ++i) round();
    EXPECT_EQ(allocations(), before);
    EXPECT_GT(before, 0) << "the counter works";
  });
}

// The first call waits for the second, so nothing but that one's caller can try again.
TEST(BlockingPools, StartAThreadLaterIfOneCannotStartAtOnce) {
  int recovered = 0;
  for (long failing = 1; failing <= 12; ++failing) {
    BlockingPool pool{{.name = "pool", .threads = 2}};
    std::atomic<bool> is_over = false;
    const std::jthread first{[&] { pool.run([&] { hold_until(is_over); }); }};
    hold_until([&] { return pool.stats().running == 1; });
    until_one_fails() = failing;
    try {
      if (pool.run([] {}) && until_one_fails() <= 0) ++recovered;
    } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): before it was queued
    }
    until_one_fails() = 0;
    is_over = true;
  }
  EXPECT_GT(recovered, 0);
}

}  // namespace
}  // namespace hearth::test
