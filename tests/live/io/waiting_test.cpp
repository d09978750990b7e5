// A wait for I/O costs the other fibers nothing, and needs no descriptor of its own.
#include <sys/epoll.h>
#include <sys/resource.h>

#include "support/live.hpp"
#include "support/sandbox.hpp"
#include "support/sockets.hpp"

namespace hearth::test {
namespace {

HEARTH_SUITE(WaitingForIo, 1U);

TEST_P(WaitingForIo, AWriterThatWaitsForRoomIsNotWokenAgainAndAgainByAHalfClose) {
  Connection tcp;
  const auto writer = runtime().spawn([&] { tcp.far.write_all(pattern(too_much_to_buffer)); });
  tcp.near.shutdown_write().value();
  const auto activity = [&] { return runtime().stats().wakeups + runtime().stats().parks; };
  std::uint64_t before = 0;
  do {
    before = activity();
    std::this_thread::sleep_for(50ms);
  } while (activity() != before ||
           runtime().fibers().at(0).waits_for.find("room") == std::string::npos);
}

TEST_P(WaitingForIo, AnotherFibersInputDoesNotInterruptASystemCall) {
  Connection tcp;
  const detail::os::Fd set{::epoll_create1(EPOLL_CLOEXEC)};
  run([&] {
    const auto reader = spawn([&] { read_text(tcp.far); });
    this_fiber::sleep_for(2ms);
    const std::jthread writer{[&] {
      std::this_thread::sleep_for(10ms);
      send_plainly(tcp.near.native_handle(), "x");
    }};
    epoll_event event{};
    EXPECT_EQ(::epoll_wait(set.get(), &event, 1, 60), 0);
  });
}

TEST_P(WaitingForIo, OpenSocketsWorkWhenTheProcessIsOutOfDescriptors) {
  if (sanitized()) GTEST_SKIP() << "the sanitizers need descriptors of their own";
  in_own_process([] {
    Runtime runtime{options()};
    Connection tcp;
    const auto use = [&] {
      for (const bool is_borrowed : {false, true}) {
        const std::jthread writer{[&] {
          std::this_thread::sleep_for(5ms);
          send_plainly(tcp.near.native_handle(), "x");
        }};
        EXPECT_TRUE(!is_borrowed || wait_readable(tcp.far.native_handle()));
        EXPECT_EQ(read_text(tcp.far), "x");
      }
    };
    rlimit few{};
    ::getrlimit(RLIMIT_NOFILE, &few);
    few.rlim_cur = 3;
    ASSERT_EQ(::setrlimit(RLIMIT_NOFILE, &few), 0);
    runtime.run(use);
    use();
    const std::jthread closer{[&] {
      std::this_thread::sleep_for(5ms);
      tcp.far.close();
    }};
    EXPECT_EQ(read_text(tcp.far).error(), std::errc::bad_file_descriptor);
  });
}

TEST_P(WaitingForIo, MoreFibersMayWaitOnOneBorrowedDescriptorThanEpollSetsCanNest) {
  const detail::os::Fd stop = detail::os::make_eventfd();
  run([&] {
    Scope scope;
    for (int i = 0; i < 150; ++i) {
      scope.spawn({.priority = Priority::high}, [&] { EXPECT_TRUE(wait_readable(stop.get())); });
    }
    this_fiber::sleep_for(5ms);
    detail::os::signal_eventfd(stop);
    scope.join();
  });
}

}  // namespace
}  // namespace hearth::test
