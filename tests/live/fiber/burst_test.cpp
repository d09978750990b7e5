// What a burst has taken goes back.
#include <sys/mman.h>
#include <unistd.h>

#include <vector>

#include "support/footprint.hpp"
#include "support/sockets.hpp"

namespace hearth::test {
namespace {

constexpr long mib = 1L << 20U;

long heap_bytes() { return static_cast<long>(heap_in_use()); }

class HeapBursts : public testing::Test {
 protected:
  void SetUp() override {
    if (!can_measure_memory()) GTEST_SKIP() << "the sanitizers have heaps of their own";
  }

  [[nodiscard]] long kept() const { return heap_bytes() - before_; }

 private:
  long before_ = heap_bytes();
};

TEST_F(HeapBursts, AChannelShrinksAsItDrainsAndKeepsItsOrder) {
  Channel<long> channel{unbounded};
  for (long i = 0; i < mib; ++i) channel.send(i);
  EXPECT_GT(kept(), 7 * mib);
  for (long i = 0; i < mib - 10; ++i) ASSERT_EQ(channel.recv(), i);
  EXPECT_LT(kept(), mib);
  EXPECT_EQ(channel.recv(), mib - 10);
}

TEST_F(HeapBursts, AStreamsBuffersShrinkInLightUse) {
  auto [near, far] = UnixStream::pair().value();
  BufferedWriter writer{near, 16 * mib};
  BufferedReader reader{far, 16 * mib};
  const auto pass = [&](std::size_t size) {
    const std::string line(size, 'x');
    const std::jthread writing{[&] { writer.write_all(line + "\n"), writer.flush().value(); }};
    EXPECT_EQ(reader.read_line(), line);
  };
  pass(8 * mib);
  EXPECT_GT(kept(), 15 * mib);
  for (int i = 0; i < 2; ++i) pass(10);
  EXPECT_LT(kept(), mib);
}

TEST_F(HeapBursts, ARunQueueShrinksWhetherItsWorkerIdlesOrNot) {
  for (const bool stays_busy : {false, true}) {
    Runtime runtime{{.workers = 1}};
    Task<void> busy;
    if (stays_busy) {
      busy = runtime.spawn([] {
        while (!this_fiber::cancelled()) this_fiber::yield();
      });
    }
    runtime.run([] {
      Scope scope;
      for (int i = 0; i < 300'000; ++i) scope.spawn([] {});
      scope.join();
    });
    while (kept() > 4 * mib) std::this_thread::sleep_for(10ms);
  }
}

bool is_mapped(void* address) {
  const auto page_size = static_cast<std::uintptr_t>(::getpagesize());
  std::byte* page =
      static_cast<std::byte*>(address) - (reinterpret_cast<std::uintptr_t>(address) % page_size);
  unsigned char state = 0;
  return ::mincore(page, 1, &state) == 0;
}

TEST(Bursts, StacksGiveTheirAddressSpaceBackAroundFibersThatLiveOn) {
  Runtime runtime{{.workers = 2}};
  for (int burst = 0; burst < 2; ++burst) {
    std::vector<void*> frames(1500);
    WaitGroup started{frames.size()};
    std::vector<Task<void>> tasks;
    tasks.reserve(frames.size());
    for (void*& frame : frames) {
      tasks.push_back(runtime.spawn([&] {
        frame = __builtin_frame_address(0);
        started.done();
        Event{}.wait();
      }));
    }
    started.wait().value();
    for (std::size_t i = 0; i < tasks.size(); ++i) {
      if (i % 200 != 0) tasks[i] = {};
    }
    while (std::ranges::count_if(frames, is_mapped) > 600) std::this_thread::sleep_for(20ms);
    for (std::size_t i = 0; i < tasks.size(); i += 200) EXPECT_TRUE(is_mapped(frames[i]));
  }
}

TEST(Bursts, ValuesDoNotPileUpAfterTheirFiberLocal) {
  const auto churn = [] {
    const auto token = std::make_shared<int>();
    const FiberLocal<int> lasting;
    *lasting = 5;
    for (int i = 0; i < 1000; ++i) {
      // Its destructor builds another value, in the middle of the sweep.
      *FiberLocal<std::shared_ptr<void>>{} = {nullptr, [token](void*) { ++*FiberLocal<int>{}; }};
      ASSERT_LE(token.use_count(), 2);
    }
    EXPECT_EQ(*lasting, 5);
  };
  Runtime{{.workers = 1}}.run(churn);
  std::jthread{churn}.join();
}

}  // namespace
}  // namespace hearth::test
