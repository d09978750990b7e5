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

}  // namespace

// NOLINTBEGIN(cppcoreguidelines-no-malloc)
[[gnu::noinline]] void* operator new(std::size_t size) {
  ++allocations();
  if (void* memory = std::malloc(size)) return memory;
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

}  // namespace
}  // namespace hearth::test
