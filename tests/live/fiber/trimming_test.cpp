// What one fiber leaves behind, and the runtime's housekeeping, must not reach another.
#include <sys/mman.h>
#include <unistd.h>

#include <boost/context/detail/fcontext.hpp>
#include <functional>
#include <vector>

#include "fiber/block_pool.hpp"
#include "support/live.hpp"

namespace hearth::test {
namespace {

bool is_resident(const volatile void* address) {
  const auto page = static_cast<std::uintptr_t>(::getpagesize());
  unsigned char state = 0;
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  auto* first = reinterpret_cast<void*>(reinterpret_cast<std::uintptr_t>(address) / page * page);
  return ::mincore(first, 1, &state) == 0 && (state & 1U) != 0;
}

// Touches the stack far below the caller, and returns where.
[[gnu::noinline]] const volatile char* touch_deeply() {
  constexpr std::ptrdiff_t depth = std::ptrdiff_t{160} * 1024;
  volatile char* deep = static_cast<char*>(__builtin_frame_address(0)) - depth;
  for (std::ptrdiff_t above = 0; above < depth - 8192; above += 4096) deep[above] = 1;
  return deep;
}

// Has that many fibers alive at once, and returns what each touched.
std::vector<const volatile char*> deep_burst(std::size_t count) {
  std::vector<const volatile char*> touched(count);
  WaitGroup started{count};
  Scope scope;
  for (const volatile char*& place : touched) {
    scope.spawn([&] { place = touch_deeply(), started.done(), started.wait(); });
  }
  scope.join();
  return touched;
}

class Trimming : public testing::Test {
 protected:
  void SetUp() override {
    if (emulated()) GTEST_SKIP() << "qemu-user keeps memory of its own";
  }

  Runtime runtime{Options{.workers = 1}};
};

// So it runs neither on a fiber's stack, which may be nearly full, nor in a worker's way.
TEST_F(Trimming, NeedsNoWorker) {
  runtime.run([] {
    const auto touched = deep_burst(500);
    ASSERT_EQ(std::ranges::count_if(touched, is_resident), 500);
    hold_until([&] { return std::ranges::count_if(touched, is_resident) < 50; });
  });
}

TEST_F(Trimming, TakesFromAWaitingFiberWhatAnEarlierOneTouchedAndNothingElse) {
  constexpr std::size_t count = 300;
  Event gate;
  const std::function<void(int)> nest = [&](int depth) {
    std::array<volatile int, 2000> own{};
    for (volatile int& value : own) value = depth + 1;
    if (depth == 0) gate.wait().value();
    if (depth == 1) spawn([&] { nest(0); }).join();
    if (Scope scope; depth == 2) scope.spawn([&] { nest(1); }), scope.join();
    EXPECT_EQ(std::ranges::count(own, depth + 1), std::ssize(own));
  };
  runtime.run([&] {
    const auto touched = deep_burst(count);
    Scope scope;
    for (std::size_t i = 0; i < count / 6; ++i) {
      for (const int depth : {0, 1, 2}) scope.spawn([&nest, depth] { nest(depth); });
    }
    while (std::ranges::count_if(touched, is_resident) > 1) this_fiber::sleep_for(20ms);
    gate.set();
    scope.join();
  });
}

// The coroutine's stack is elsewhere, or is one of the fiber's own arrays with live frames below
// it.
TEST_F(Trimming, LeavesAloneAFiberThatWaitsInsideACoroutineOfItsOwn) {
  if (sanitized()) GTEST_SKIP() << "the sanitizers are not told of the coroutine";
  namespace context = boost::context::detail;
  using Room = std::array<std::byte, std::size_t{32} * 1024>;
  Event gate;
  const auto wait_inside = [&](Room& room) {
    std::array<volatile int, 4000> live{};
    for (volatile int& value : live) value = 7;
    const auto body = [](context::transfer_t from) {
      static_cast<Event*>(from.data)->wait();
      context::jump_fcontext(from.fctx, nullptr);
    };
    context::jump_fcontext(context::make_fcontext(room.end(), room.size(), body), &gate);
    EXPECT_EQ(std::ranges::count(live, 7), std::ssize(live));
  };
  Room on_this_thread{};
  runtime.run([&] {
    std::atomic<const volatile char*> witness = nullptr;
    Scope scope;
    scope.spawn([&] { witness = touch_deeply(), gate.wait(); });  // the oldest is trimmed last
    scope.spawn([&] { wait_inside(on_this_thread); });
    scope.spawn([&] {
      Room own{};
      wait_inside(own);
    });
    while (witness == nullptr || is_resident(witness)) this_fiber::sleep_for(20ms);
    gate.set();
    scope.join();
  });
}

TEST_F(Trimming, GivesFibersBlocksBackPageByPageWithoutTheAllocatorsHelp) {
  if (sanitized() || ::getpagesize() != 4096) GTEST_SKIP() << "its pages are not the system's";
  detail::BlockPool pool;
  detail::BlockCache cache{pool};
  std::vector<void*> blocks(20'000);
  for (void*& block : blocks) block = cache.acquire();
  void* survivor = blocks[5000];
  for (void* block : blocks) {
    if (block != survivor) cache.release(block);
  }
  EXPECT_TRUE(pool.trim([] {}));
  EXPECT_EQ(std::ranges::count_if(blocks, is_resident), std::ssize(blocks)) << "they may be needed";
  EXPECT_FALSE(pool.trim([] {}));
  EXPECT_LT(std::ranges::count_if(blocks, is_resident), 1000);
  EXPECT_TRUE(is_resident(survivor));
  cache.release(survivor);
}

}  // namespace
}  // namespace hearth::test
